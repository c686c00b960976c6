// Files at and past the limits of docs/limits.md, and what they may cost.
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "bitmill/gguf.hpp"
#include "fixture.hpp"
#include "support/address_space_cap.hpp"

namespace bitmill::test::limits_test {
namespace {

using GgufLimits = GgufTest;
using support::AddressSpaceCap;

constexpr StatusCode unsupported = StatusCode::unsupported;

TEST_F(GgufLimits, Tensors) {
  constexpr std::size_t limit = 262144;
  std::string bytes = counts(limit, 0, 0);
  const std::string empty_vector =
      encode(1U) + encode(std::uint64_t{0}) + encode(Format::F32) + encode(std::uint64_t{0});
  for (std::size_t i = 0; i < limit; ++i) bytes += encode_string(std::to_string(i)) + empty_vector;
  const auto file = open(bytes);
  ASSERT_TRUE(succeeds(file));
  EXPECT_TRUE(succeeds(file->weights("262143")));
  EXPECT_TRUE(fails(open(counts(limit + 1, 0, bytes.size())), unsupported,
                    {"tensors is 262145", "limit of 262144"}));
}

TEST_F(GgufLimits, Keys) {
  GgufWriter model;
  for (int i = 0; i < 65536; ++i) model.key(std::to_string(i), GgufType::u8, "x");
  EXPECT_TRUE(succeeds(open(model)));
  EXPECT_TRUE(fails(open(model.key("more", GgufType::u8, "x")), unsupported, {"keys is 65537"}));
}

TEST_F(GgufLimits, Nesting) {
  std::string value = encode_array(GgufType::u8, {"x"});
  for (int depth = 1; depth < 16; ++depth) value = encode_array(GgufType::array, {value});
  EXPECT_TRUE(succeeds(open(GgufWriter().key("k", GgufType::array, value))));
  value = encode_array(GgufType::array, {value});
  EXPECT_TRUE(fails(open(GgufWriter().key("k", GgufType::array, value)), unsupported,
                    {"nesting", "limit of 16"}));
}

TEST_F(GgufLimits, Names) {
  const std::string longest(65535, 'n');
  EXPECT_TRUE(succeeds(
      open(GgufWriter().key(longest, GgufType::u8, "x").tensor(longest, Format::F32, {1}, 4))));
  EXPECT_TRUE(fails(open(GgufWriter().key(longest + "n", GgufType::u8, "x")), unsupported,
                    {"name of a key", "65536"}));
  EXPECT_TRUE(fails(open(GgufWriter().tensor(longest + "n", Format::F32, {1}, 4)), unsupported,
                    {"name of a tensor", "65536"}));
}

TEST_F(GgufLimits, Strings) {
  constexpr std::uint64_t length = (std::uint64_t{1} << 30) + 1;
  const std::string start = GgufWriter().key("k", GgufType::string, encode(length)).header();
  const auto path = write("sparse.gguf", start);
  std::error_code error;
  std::filesystem::resize_file(path, start.size() + length, error);
  if (error) GTEST_SKIP() << "no room for a sparse file: " << error.message();
  EXPECT_TRUE(fails(GgufFile::open(path), unsupported, {"key 'k'", "limit of 1073741824"}));
}

class GgufCost : public GgufTest {
 protected:
  void SetUp() override {
    GgufTest::SetUp();
    if (!AddressSpaceCap().holds()) GTEST_SKIP() << "the address space cannot be capped here";
  }

  /// `start`, and then zeros that take no room on the disk.
  std::filesystem::path sparse(const std::string& start, std::size_t size) const {
    auto path = write("sparse.gguf", start);
    std::error_code error;
    std::filesystem::resize_file(path, size, error);
    EXPECT_FALSE(error) << error.message();
    return path;
  }

  static Result<GgufFile> open_capped(const std::filesystem::path& path,
                                      const GgufOptions& options = {}) {
    [[maybe_unused]] const AddressSpaceCap cap;
    return GgufFile::open(path, options);
  }
};

// Each file is long enough for what it states, and tables for that would not fit under the cap.
TEST_F(GgufCost, ALimitIsFoundBeforeMemoryIsTaken) {
  constexpr std::size_t size = 200'000'000;
  const auto refuses = [&](const std::string& start, std::string_view cause) {
    return fails(open_capped(sparse(start, size)), unsupported, {cause, "above the limit"});
  };
  EXPECT_TRUE(refuses(counts(8'000'000, 0, 0), "number of tensors"));
  EXPECT_TRUE(refuses(counts(0, 15'000'000, 0), "number of keys"));
  EXPECT_TRUE(refuses(counts(0, 1, 0) + encode<std::uint64_t>(size / 2), "name of a key"));
  EXPECT_TRUE(refuses(counts(1, 0, 0) + encode_string("t") + encode(20'000'000U), "dimensions"));
  EXPECT_TRUE(refuses(GgufWriter().split(0, 2, 2'000'000'000).header(), "number of tensors"));
  EXPECT_TRUE(refuses(GgufWriter().key("split.count", GgufType::u32, encode(~0U)).header(),
                      "number of shards"));

  std::string nested;
  for (int depth = 0; depth < 1'000'000; ++depth)
    nested += encode(GgufType::array) + encode(std::uint64_t{1});
  EXPECT_TRUE(refuses(GgufWriter().key("k", GgufType::array, nested).header(), "nesting"));
}

TEST_F(GgufCost, TheMostTensorsAndKeysFitUnderTheCap) {
  GgufWriter model;
  for (int i = 0; i < 65536; ++i) model.key(std::to_string(i), GgufType::u8, "x");
  for (int i = 0; i < 262144; ++i)
    model.tensors.push_back({std::to_string(i), Format::F32, {8}, std::string(32, 'x'), {}});
  EXPECT_TRUE(succeeds(open_capped(write("full.gguf", model.bytes()))));
}

TEST_F(GgufCost, AFileLargerThanTheAddressSpaceIsRefused) {
  const auto path = sparse(small_model().bytes(), 2 * AddressSpaceCap::bytes);
  EXPECT_TRUE(fails(open_capped(path), StatusCode::resource_exhausted, {"cannot map"}));
  EXPECT_TRUE(fails(open_capped(path, {.read_into_memory = true}), StatusCode::resource_exhausted,
                    {"cannot allocate"}));
}

TEST_F(GgufCost, OpeningTouchesTheHeaderAndNoWeights) {
  const auto resident_pages = [] {
    long mapped = 0, resident = 0;
    std::ifstream("/proc/self/statm") >> mapped >> resident;
    return resident;
  };
  constexpr std::size_t tensors = 2048, tensor_bytes = 4 << 20;
  GgufWriter model;
  for (std::size_t i = 0; i < tensors; ++i)
    model.tensors.push_back({std::to_string(i), Format::F32, {1024, 1024}, "", i * tensor_bytes});
  const std::string header = model.bytes();
  const auto path = sparse(header, header.size() + tensors * tensor_bytes);

  const long before = resident_pages();
  const auto file = GgufFile::open(path);
  ASSERT_TRUE(succeeds(file));
  for (const GgufTensor& tensor : file->tensors())
    ASSERT_TRUE(succeeds(file->weights(tensor.name)));
  EXPECT_LT(resident_pages() - before, long{tensors}) << "a page or more for each tensor";
}

}  // namespace
}  // namespace bitmill::test::limits_test
