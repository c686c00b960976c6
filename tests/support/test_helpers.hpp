#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bitmill/cpu/context.hpp"
#include "bitmill/formats/registry.hpp"
#include "support/status_checks.hpp"

namespace bitmill {

inline void PrintTo(Isa isa, std::ostream* out) { *out << name(isa); }
inline void PrintTo(const FormatInfo& info, std::ostream* out) { *out << info.name; }

namespace support {

/// A file of tests/data/vectors, which tools/make_vectors.py writes.
template <class T>
std::vector<T> read_vector(std::string_view stem, std::string_view extension) {
  const std::string path =
      std::string(BITMILL_TEST_DATA "/vectors/").append(stem).append(extension);
  std::ifstream file(path, std::ios::binary);
  const std::string bytes{std::istreambuf_iterator<char>(file), {}};
  EXPECT_FALSE(bytes.empty()) << "cannot read " << path;
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

inline auto all_formats() { return testing::ValuesIn(formats().begin(), formats().end()); }

/// Of this architecture, those that the host lacks too, so that they show as skipped.
inline auto all_isas() {
  std::vector<Isa> isas;
  isas.reserve(detail::isa_table.size());
  for (const auto& info : detail::isa_table) {
    if (info.isa == Isa::portable || (BITMILL_X86_64 && info.needs.xcr0 != 0) ||
        (BITMILL_AARCH64 && info.needs.arm != 0))
      isas.push_back(info.isa);
  }
  return testing::ValuesIn(isas);
}

/// A test with a two-thread context on one instruction set.
class OnIsa : public testing::Test {
 protected:
  void start(Isa isa) {
    const auto supported = supported_isas();
    if (std::find(supported.begin(), supported.end(), isa) == supported.end()) {
      GTEST_SKIP() << "this machine does not run " << name(isa);
    }
    auto created = Context::create({.threads = 2, .isa = isa});
    ASSERT_OK(created.status());
    context_.emplace(*std::move(created));
  }

  Context& context() { return *context_; }

 private:
  std::optional<Context> context_;
};

}  // namespace support
}  // namespace bitmill
