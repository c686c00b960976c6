// Files that must not open, each with its own explanation.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "bitmill/gguf.hpp"
#include "fixture.hpp"

namespace bitmill::test::damage_test {
namespace {

using GgufDamage = GgufTest;

constexpr StatusCode invalid = StatusCode::invalid_file;
constexpr StatusCode unsupported = StatusCode::unsupported;
constexpr std::uint64_t enormous = ~std::uint64_t{0};

TEST_F(GgufDamage, NoFileToRead) {
  EXPECT_TRUE(fails(GgufFile::open(directory() / "absent"), StatusCode::not_found, {"absent"}));
  EXPECT_TRUE(fails(GgufFile::open(directory()), invalid, {"is a directory"}));
  EXPECT_TRUE(fails(GgufFile::open(write("a.gguf", "")), invalid, {"a.gguf: ", "is empty"}));
}

TEST_F(GgufDamage, ForeignFilesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> files = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"},
      {"<!DOCTYPE html><title>404</title>", "HTML page"},
      {"\xEF\xBB\xBF\n  <html lang=\"en\">", "HTML page"},
      {encode_string(R"({"__metadata__":{}})"), "safetensors"},
      {"PK\x03\x04 archive", "zip archive"},
      {encode(0x67676D6CU) + "model", "old GGML"},
      {encode(0x67676D66U) + "model", "old GGML"},
      {encode(0x67676A74U) + "model", "old GGML"},
      {std::string(4096, '\0'), "starts with zeros"},
      {"Entry not found", "not a GGUF file: it starts with 'Entry not found'"},
      {"x", "not a GGUF file"},
  };
  for (const auto& [bytes, cause] : files) EXPECT_TRUE(fails(open(bytes), invalid, {cause}));
}

TEST_F(GgufDamage, OtherVersions) {
  const auto with_version = [this](std::uint32_t version) {
    GgufWriter model = small_model();
    model.version = version;
    return open(model);
  };
  EXPECT_TRUE(fails(with_version(0), invalid, {"version 0"}));
  EXPECT_TRUE(fails(with_version(1), unsupported, {"version 1 is obsolete"}));
  EXPECT_TRUE(fails(with_version(4), unsupported, {"version 4 is newer"}));
  EXPECT_TRUE(fails(with_version(0x03000000), unsupported, {"big-endian"}));
}

TEST_F(GgufDamage, LastByteMissing) {
  // Whether that byte is padding or data, and whether or not the type can be multiplied.
  for (const GgufWriter& model : {small_model().tensor("end", Format::F32, {7}, 28),
                                  small_model().tensor("end", Format::F32, {8}, 32),
                                  small_model().tensor("end", Format{24}, {17, 32}, 544)}) {
    std::string bytes = model.bytes();
    bytes.pop_back();
    EXPECT_TRUE(fails(open(bytes), invalid, {"truncated", "last tensor, 'end'"}));
  }
}

GgufWriter model_with_arrays() {
  const std::string words = encode_array(GgufType::string, {encode_string("a"), encode_string("")});
  return small_model()
      .key("nested", GgufType::array, encode_array(GgufType::array, {words, words}))
      .key("numbers", GgufType::array, encode_array(GgufType::i32, {encode(1), encode(2)}))
      .tensor("end", Format::F32, {8, 2}, 64);
}

TEST_F(GgufDamage, EveryCutIsNoticed) {
  const std::string bytes = model_with_arrays().bytes();
  for (std::size_t size = 1; size < bytes.size(); ++size) {
    ASSERT_TRUE(fails(open(bytes.substr(0, size)), invalid, {"truncated"})) << size;
  }
}

TEST_F(GgufDamage, NoChangedHeaderByteLeadsOutsideTheData) {
  const GgufWriter model = model_with_arrays();
  const std::string sound = model.bytes();
  const auto is_printable = [](char c) { return c >= ' ' && c <= '~'; };
  for (std::size_t at = 0; at < model.header().size(); ++at) {
    for (const int flip : {0x01, 0x20, 0xFF}) {
      std::string bytes = sound;
      bytes[at] = static_cast<char>(bytes[at] ^ flip);
      const auto file = open(bytes);
      if (!file.ok()) {
        const std::string& message = file.status().message();
        const std::string cause = message.substr(message.find(".gguf: "));
        ASSERT_TRUE(std::all_of(cause.begin(), cause.end(), is_printable)) << at;
        continue;
      }
      for (const GgufTensor& tensor : file->tensors()) {
        ASSERT_NE(bytes.find(text(tensor.bytes)), std::string::npos) << at;
      }
    }
  }
}

TEST_F(GgufDamage, DuplicateNames) {
  EXPECT_TRUE(fails(open(small_model().tensor("first", Format::F32, {8}, 32)), invalid,
                    {"duplicate tensor 'first'"}));
  EXPECT_TRUE(fails(open(small_model().key("general.name", GgufType::u8, "x")), invalid,
                    {"duplicate key 'general.name'"}));
}

TEST_F(GgufDamage, WrongOffsets) {
  // The true offsets are 0, 128 and 256.
  const auto with_offset = [this](std::size_t tensor, std::uint64_t offset) {
    GgufWriter model = small_model();
    model.tensors[tensor].stated_offset = offset;
    return open(model);
  };
  EXPECT_TRUE(fails(with_offset(1, 130), invalid, {"'middle' is misaligned", "130", "32"}));
  EXPECT_TRUE(fails(with_offset(1, enormous - 31), invalid, {"truncated", "'middle'"}));
  EXPECT_TRUE(fails(with_offset(1, 0), invalid, {"'first'", "overlaps tensor 'middle'"}));
  EXPECT_TRUE(fails(with_offset(1, 96), invalid, {"'first'", "overlaps tensor 'middle'"}));
  EXPECT_TRUE(fails(with_offset(1, 160), invalid, {"'middle'", "overlaps tensor 'last'"}));
  EXPECT_TRUE(fails(with_offset(0, 32), invalid, {"'first'", "overlaps tensor 'middle'"}));
  EXPECT_TRUE(fails(with_offset(2, 32), invalid, {"'first'", "overlaps tensor 'last'"}));
}

TEST_F(GgufDamage, WrongShapes) {
  const auto with_shape = [this](const std::vector<std::uint64_t>& shape) {
    return open(GgufWriter().tensor("t", Format::F32, shape, 32));
  };
  constexpr std::uint64_t big = std::uint64_t{1} << 32;
  EXPECT_TRUE(fails(with_shape({big, big}), invalid, {"tensor 't'", "overflows"}));
  EXPECT_TRUE(fails(with_shape({big, big / 4}), invalid, {"overflows"}));
  EXPECT_TRUE(fails(with_shape({0, 1, big, big}), invalid, {"overflows"}));
  EXPECT_TRUE(fails(with_shape({enormous}), invalid, {"overflows"}));
  EXPECT_TRUE(fails(with_shape({8, 1, 1, big, big}), invalid, {"overflows at dimension 4"}));
  EXPECT_TRUE(
      fails(with_shape(std::vector<std::uint64_t>(65, 1)), unsupported, {"dimensions is 65"}));
}

TEST_F(GgufDamage, WrongValues) {
  const auto with_key = [this](const char* key, GgufType type, const std::string& value) {
    return open(small_model().key(key, type, value));
  };
  EXPECT_TRUE(fails(with_key("k", GgufType{13}, "x"), invalid, {"key 'k'", "value type 13"}));
  EXPECT_TRUE(fails(with_key("k", GgufType::array, encode_array(GgufType{99}, {})), invalid,
                    {"value type 99"}));
  EXPECT_TRUE(fails(with_key("k", GgufType::string, encode(enormous)), invalid, {"a string of"}));
  // In bytes, this length would wrap around to 8.
  const std::string wrapping = encode(GgufType::u64) + encode(enormous / 8 + 2);
  EXPECT_TRUE(fails(with_key("k", GgufType::array, wrapping), invalid, {"an array of"}));
  EXPECT_TRUE(fails(with_key("general.alignment", GgufType::u32, encode(0U)), invalid,
                    {"general.alignment is 0"}));
  EXPECT_TRUE(fails(with_key("general.alignment", GgufType::f32, encode(32.0F)), invalid,
                    {"general.alignment", "not an integer"}));
}

TEST_F(GgufDamage, CountsAreHeldAgainstTheFileSize) {
  EXPECT_TRUE(fails(open(counts(enormous, 0, 100)), invalid, {"18446744073709551615 tensors"}));
  EXPECT_TRUE(fails(open(counts(0, 1000, 100)), invalid, {"1000 keys"}));
}

}  // namespace
}  // namespace bitmill::test::damage_test
