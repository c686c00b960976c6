// What a caller may say at open: where the bytes are kept, who transforms X, and the order of I2_S.
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "fixture.hpp"

namespace bitmill::test::options_test {
namespace {

using GgufInMemory = GgufTest;

TEST_F(GgufInMemory, OutlivesChangesToItsFile) {
  const GgufWriter model = small_model();
  const auto path = write("model.gguf", model.bytes());
  const auto file = GgufFile::open(path, {.read_into_memory = true});
  ASSERT_TRUE(succeeds(file));
  for (const std::string& replacement : {noise(model.bytes().size(), 1), std::string()}) {
    write("model.gguf", replacement);
    for (const auto& tensor : model.tensors) EXPECT_TRUE(reads_back(*file, tensor));
    EXPECT_EQ(*file->get<std::string_view>("general.name"), "small");
  }
}

TEST_F(GgufInMemory, IsCheckedLikeAMappedFile) {
  const GgufOptions options{.read_into_memory = true};
  const std::string bytes = small_model().bytes();
  EXPECT_TRUE(fails(open("", options), StatusCode::invalid_file, {"is empty"}));
  EXPECT_TRUE(fails(open(bytes.substr(0, bytes.size() - 40), options), StatusCode::invalid_file,
                    {"truncated"}));
  EXPECT_TRUE(
      fails(GgufFile::open(directory() / "absent", options), StatusCode::not_found, {"absent"}));
}

struct GgufRotated : GgufTest {
  static std::string names(const char* name) {
    return encode_array(GgufType::string, {encode_string(name), encode_string("absent")});
  }

  static GgufWriter model(std::uint32_t version) {
    return small_model()
        .tensor("token_embd.weight", Format::F16, {16, 2}, 64)
        .key("prism.hadamard.version", GgufType::u32, encode(version));
  }

  static GgufWriter listing_first(std::uint32_t version) {
    return model(version).key("prism.hadamard.weight_names", GgufType::array, names("first"));
  }

  /// The names of the tensors that are refused by default. With the option, none may be.
  std::string refused(const GgufWriter& writer) {
    const auto plain = open(writer);
    const auto transformed = open(writer, {.caller_applies_hadamard = true});
    EXPECT_TRUE(transformed->warnings().empty());
    std::string found;
    for (const auto& tensor : writer.tensors) {
      EXPECT_TRUE(reads_back(*transformed, tensor));
      if (plain->tensor(tensor.name)->supported) {
        EXPECT_TRUE(reads_back(*plain, tensor));
        continue;
      }
      for (const auto& weights :
           {plain->weights(tensor.name), plain->stacked_weights(tensor.name)}) {
        EXPECT_TRUE(fails(weights, StatusCode::unsupported,
                          {tensor.name, "Hadamard transform", "caller_applies_hadamard"}));
      }
      found.append(tensor.name).append(" ");
    }
    EXPECT_EQ(plain->warnings().size(), found.empty() ? 0U : 1U);
    return found;
  }
};

TEST_F(GgufRotated, ListedWeightsAreRefusedIfNoTransformIsDescribed) {
  EXPECT_EQ(refused(small_model()), "");
  EXPECT_EQ(refused(listing_first(1)), "first ");
  EXPECT_EQ(refused(listing_first(2)), "first token_embd.weight ");
  EXPECT_EQ(refused(listing_first(1).key("prism.hadamard.inverse_weight_names", GgufType::array,
                                         names("last"))),
            "first last ");
}

TEST_F(GgufRotated, EveryMatrixIsRefusedIfTheKeysAreNotUnderstood) {
  const std::string numbers = encode_array(GgufType::i32, {encode(1)});
  for (const GgufWriter& writer :
       {model(1), listing_first(3),
        model(1).key("prism.hadamard.weight_names", GgufType::array, numbers),
        listing_first(1).key("prism.hadamard.inverse_weight_names", GgufType::u8, "x")}) {
    EXPECT_EQ(refused(writer), "first last token_embd.weight ");
  }
}

using GgufI2sOrder = GgufTest;

/// Byte j of a block holds weights j, j + lanes, j + 2 lanes and j + 3 lanes, high bits first.
std::string i2_s_blocks(const std::vector<unsigned>& codes, std::size_t lanes) {
  std::string bytes;
  for (std::size_t block = 0; block < codes.size(); block += 4 * lanes) {
    for (std::size_t j = block; j < block + lanes; ++j) {
      bytes += static_cast<char>(codes[j] << 6 | codes[j + lanes] << 4 | codes[j + 2 * lanes] << 2 |
                                 codes[j + 3 * lanes]);
    }
  }
  return bytes;
}

TEST_F(GgufI2sOrder, BothOrdersGiveTheSameWeights) {
  std::vector<unsigned> codes(192 * 6 * 2);
  std::mt19937 random(1);
  for (unsigned& code : codes) code = static_cast<unsigned>(random() % 3);
  const std::string x86 = i2_s_blocks(codes, 32), arm = i2_s_blocks(codes, 16);
  ASSERT_NE(x86, arm);

  const GgufWriter others = small_model().tensor("empty", Format::I2_S, {128, 0}, 0);
  GgufWriter model = others;
  model.tensor("w", Format::I2_S, {192, 6, 2}, 0);
  for (const I2sOrder order : {I2sOrder::x86, I2sOrder::arm}) {
    model.tensors.back().data = order == I2sOrder::arm ? arm : x86;
    model.tensors.back().data.append(encode(0.3F)).append(28, '\0');
    const auto file = open(model, {.i2_s_order = order});
    ASSERT_TRUE(succeeds(file));
    const auto weights = file->stacked_weights("w");
    ASSERT_TRUE(succeeds(weights));
    EXPECT_EQ(text(weights->bytes), x86);
    EXPECT_EQ(weights->scale, 0.3F);
    for (const auto& tensor : others.tensors) EXPECT_TRUE(reads_back(*file, tensor));
  }
}

TEST_F(GgufI2sOrder, AnUnknownOrderIsRefused) {
  EXPECT_TRUE(fails(open(small_model(), {.i2_s_order = I2sOrder{2}}), StatusCode::invalid_argument,
                    {"I2_S numbered 2"}));
}

}  // namespace
}  // namespace bitmill::test::options_test
