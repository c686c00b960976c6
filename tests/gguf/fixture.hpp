// A scratch directory for each test, and the assertions that the GGUF tests share.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include "bitmill/gguf.hpp"
#include "support/status_checks.hpp"
#include "writer.hpp"

namespace bitmill::test {

inline std::vector<FormatInfo> gguf_formats() {
  std::vector<FormatInfo> list(formats().begin(), formats().end());
  std::erase_if(list, [](const FormatInfo& info) { return !is_gguf_type(info.format); });
  return list;
}

class GgufTest : public testing::Test {
 protected:
  void SetUp() override {
    std::error_code error;
    directory_ = std::filesystem::path(testing::TempDir()) /
                 ("bitmill-" + std::to_string(std::random_device()()));
    ASSERT_TRUE(std::filesystem::create_directory(directory_, error)) << error.message();
  }

  void TearDown() override {
    std::error_code error;
    std::filesystem::remove_all(directory_, error);
  }

  const std::filesystem::path& directory() const { return directory_; }

  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const {
    std::ofstream out(directory_ / name, std::ios::binary);
    EXPECT_TRUE((out << bytes).flush().good());
    return directory_ / name;
  }

  /// Each call writes a new file, since an earlier one may still be mapped.
  Result<GgufFile> open(std::string_view bytes, const GgufOptions& options = {}) {
    return GgufFile::open(write(std::to_string(++files_) + ".gguf", bytes), options);
  }

  Result<GgufFile> open(const GgufWriter& writer, const GgufOptions& options = {}) {
    return open(writer.bytes(), options);
  }

 private:
  std::filesystem::path directory_;
  int files_ = 0;
};

inline std::string_view text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class T>
testing::AssertionResult succeeds(const Result<T>& result) {
  return support::succeeded(result.status());
}

/// Holds if `result` failed with `code` and a message that has all the `phrases`.
template <class T>
testing::AssertionResult fails(const Result<T>& result, StatusCode code,
                               std::initializer_list<std::string_view> phrases) {
  return support::refused(result.status(), phrases, code);
}

/// Holds if `file` gives back the matrix or vector `written`, byte for byte.
inline testing::AssertionResult reads_back(const GgufFile& file,
                                           const GgufWriter::Tensor& written) {
  const Result<WeightsView> weights = file.weights(written.name);
  if (!weights.ok()) return succeeds(weights);
  const std::size_t rows = written.shape.size() > 1 ? written.shape[1] : 1;
  if (weights->format == written.format && weights->cols == written.shape[0] &&
      weights->rows == rows && text(weights->bytes) == written.data) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << written.name << " differs from what was written";
}

/// Three tensors, of which the first and the last are followed by padding.
inline GgufWriter small_model() {
  return GgufWriter()
      .key("general.name", GgufType::string, encode_string("small"))
      .tensor("first", Format::Q4_0, {64, 3}, 108)
      .tensor("middle", Format::F32, {32}, 128)
      .tensor("last", Format::Q8_0, {32, 5}, 170);
}

}  // namespace bitmill::test
