// Sound files, and files in which single tensors cannot be used.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

#include "bitmill/formats/registry.hpp"
#include "bitmill/gguf.hpp"
#include "fixture.hpp"

namespace bitmill::test::tensors_test {
namespace {

using GgufTensors = GgufTest;

TEST_F(GgufTensors, EveryFormatReadsBackInBothVersions) {
  GgufWriter model;
  for (const FormatInfo& info : gguf_formats()) {
    if (info.format == Format::I2_S) continue;  // it has a trailer, and the next test
    model.tensor(std::string(info.name), info.format, {512, 3},
                 3 * 512 / info.block_weights * info.block_bytes);
  }
  for (const std::uint32_t version : {2U, 3U}) {
    model.version = version;
    const auto file = open(model);
    ASSERT_TRUE(succeeds(file));
    ASSERT_EQ(file->tensors().size(), model.tensors.size());
    for (std::size_t i = 0; i < model.tensors.size(); ++i) {
      const GgufTensor& listed = file->tensors()[i];
      EXPECT_EQ(listed.name, model.tensors[i].name);
      EXPECT_EQ(listed.format, model.tensors[i].format);
      EXPECT_EQ(text(listed.bytes), model.tensors[i].data);
      EXPECT_TRUE(listed.supported);
      EXPECT_TRUE(reads_back(*file, model.tensors[i]));
    }
  }
}

TEST_F(GgufTensors, TheTrailerOfI2SScalesEveryExpert) {
  constexpr std::size_t expert_bytes = 6 * 192 / 4;
  GgufWriter model = small_model().tensor("w", Format::I2_S, {192, 6, 3}, 3 * expert_bytes + 32);
  std::string& data = model.tensors.back().data;
  data.replace(3 * expert_bytes, 4, encode(0.75F));
  for (const std::uint32_t version : {2U, 3U}) {
    model.version = version;
    const auto file = open(model);
    ASSERT_TRUE(succeeds(file));
    EXPECT_TRUE(file->tensors().back().supported);
    EXPECT_EQ(text(file->tensors().back().bytes), data);
    for (std::size_t expert = 0; expert < 3; ++expert) {
      const auto weights = file->weights("w", expert);
      ASSERT_TRUE(succeeds(weights));
      EXPECT_EQ(weights->format, Format::I2_S);
      EXPECT_EQ(weights->scale, 0.75F);
      EXPECT_EQ(text(weights->bytes), data.substr(expert * expert_bytes, expert_bytes));
    }
  }
}

TEST_F(GgufTensors, TheTrailerOfI2SMustBeFinite) {
  GgufWriter model = GgufWriter().tensor("w", Format::I2_S, {128}, 64);
  model.tensors[0].data.replace(32, 4, encode(0x7F800000U));
  const auto file = open(model);
  EXPECT_TRUE(fails(file->weights("w"), StatusCode::invalid_file, {"'w'", "not finite"}));
}

TEST_F(GgufTensors, OneIdInTwoLayoutsIsToldApart) {
  for (const auto& [size, format] : {std::pair{2304U, Format::Q2_0}, {2176U, Format::PQ2_0}}) {
    GgufWriter model;
    model.tensor("first", Format{42}, {128, 64}, size).tensor("last", Format{42}, {128, 64}, size);
    const auto file = open(model);
    ASSERT_TRUE(succeeds(file));
    for (GgufWriter::Tensor& tensor : model.tensors) {
      tensor.format = format;
      EXPECT_EQ(file->tensor(tensor.name)->format, format);
      EXPECT_TRUE(reads_back(*file, tensor));
    }
  }
}

TEST_F(GgufTensors, ACutFileDoesNotPassForTheShorterLayout) {
  const std::string bytes = GgufWriter().tensor("w", Format{42}, {128, 64}, 2304).bytes();
  EXPECT_TRUE(fails(open(bytes.substr(0, bytes.size() - (2304 - 2180))), StatusCode::invalid_file,
                    {"truncated"}));
}

TEST_F(GgufTensors, AnyAlignment) {
  for (const std::uint32_t alignment : {1U, 8U, 24U, 40U, 64U, 4096U}) {
    const GgufWriter model = small_model().align(alignment);
    const auto file = open(model);
    ASSERT_TRUE(succeeds(file)) << alignment;
    for (const auto& tensor : model.tensors) EXPECT_TRUE(reads_back(*file, tensor)) << alignment;
  }
}

TEST_F(GgufTensors, TheLastTensorNeedsNoPadding) {
  const GgufWriter model = small_model();
  const std::string bytes = model.bytes();
  const auto file = open(bytes.substr(0, bytes.size() - (192 - 170)));
  ASSERT_TRUE(succeeds(file));
  EXPECT_TRUE(reads_back(*file, model.tensors.back()));
}

TEST_F(GgufTensors, BytesAfterTheLastTensorSpoilNothing) {
  const GgufWriter model = small_model();
  const std::string padded = model.bytes();
  const std::string unpadded = padded.substr(0, padded.size() - (192 - 170));
  for (const std::string& bytes : {padded + std::string(4096, '\0'), padded + noise(1000, 1),
                                   padded + '\0', unpadded + '\n', unpadded + noise(1000, 2)}) {
    const auto file = open(bytes);
    ASSERT_TRUE(succeeds(file));
    for (const auto& tensor : model.tensors) EXPECT_TRUE(reads_back(*file, tensor));
    EXPECT_EQ(text(file->tensors().back().bytes), model.tensors.back().data);
  }
}

TEST_F(GgufTensors, ZerosMayFollowEveryFormat) {
  for (const FormatInfo& info : gguf_formats()) {
    const std::size_t size = 64 * 512 / info.block_weights * info.block_bytes;
    GgufWriter model = GgufWriter().tensor("w", info.format, {512, 64}, size);
    const std::string blocks = model.tensors[0].data;
    if (info.format == Format::I2_S) model.tensors[0].data += encode(2.0F) + std::string(28, '\0');
    const auto file = open(model.bytes() + std::string(16384, '\0'));
    ASSERT_TRUE(succeeds(file));
    model.tensors[0].data = blocks;
    EXPECT_TRUE(reads_back(*file, model.tensors[0])) << info.name;
  }
}

TEST_F(GgufTensors, TrailingBytesNeverChangeTheLayoutOfASharedId) {
  for (const auto& [size, format] : {std::pair{2304U, Format::Q2_0}, {2176U, Format::PQ2_0}}) {
    GgufWriter one = GgufWriter().tensor("last", Format{42}, {128, 64}, size);
    GgufWriter two = GgufWriter().tensor("first", Format{42}, {128, 64}, size);
    two.tensors.push_back(one.tensors[0]);
    GgufWriter::Tensor expected = one.tensors[0];
    expected.format = format;

    // With 128 more bytes, PQ2_0 has the size of Q2_0.
    for (const std::string& bytes : {two.bytes() + noise(128, 1), two.bytes() + noise(4096, 2),
                                     one.bytes() + std::string(4096, '\0')}) {
      const auto file = open(bytes);
      ASSERT_TRUE(succeeds(file));
      EXPECT_TRUE(reads_back(*file, expected));
    }
    const auto unclear = open(one.bytes() + noise(4096, 3));
    ASSERT_TRUE(succeeds(unclear));
    EXPECT_TRUE(fails(unclear->weights("last"), StatusCode::unsupported, {"another layout"}));
  }
}

TEST_F(GgufTensors, AForeignLayoutDoesNotPassForTrailingBytes) {
  const auto file = open(GgufWriter()
                             .tensor("first", Format::Q4_0, {32, 16}, 16 * 20)
                             .tensor("last", Format::Q4_0, {32, 16}, 16 * 20));
  ASSERT_TRUE(succeeds(file));
  EXPECT_TRUE(fails(file->weights("last"), StatusCode::unsupported, {"288", "320"}));
}

TEST_F(GgufTensors, DimensionsAfterTheFourthAreMultipliedIntoIt) {
  const GgufWriter sound = small_model();
  const GgufWriter model = small_model().tensor("video", Format::F32, {2, 2, 1, 3, 8}, 4 * 96);
  const auto file = open(model);
  ASSERT_TRUE(succeeds(file));
  for (const auto& tensor : sound.tensors) EXPECT_TRUE(reads_back(*file, tensor));
  const GgufTensor& video = file->tensors().back();
  EXPECT_EQ(video.rank, 4U);
  EXPECT_EQ(video.shape, (std::array<std::size_t, 4>{2, 2, 1, 24}));
  EXPECT_EQ(text(video.bytes), model.tensors.back().data);
  const auto last = file->weights("video", 23);
  ASSERT_TRUE(succeeds(last));
  EXPECT_EQ(text(last->bytes), model.tensors.back().data.substr(23 * 16));
}

TEST_F(GgufTensors, AFileWithoutTensorsNeedsNoPadding) {
  const auto file = open(GgufWriter().header());
  ASSERT_TRUE(succeeds(file));
  EXPECT_TRUE(file->tensors().empty());
  EXPECT_TRUE(file->metadata().empty());
}

TEST_F(GgufTensors, DataMayLieInAnotherOrderThanTheListing) {
  GgufWriter model;
  model.tensor("a", Format::F32, {8}, 32).tensor("b", Format::F32, {8}, 32);
  model.tensors[0].stated_offset = 32;
  model.tensors[1].stated_offset = 0;
  const auto file = open(model);
  ASSERT_TRUE(succeeds(file));
  std::swap(model.tensors[0].data, model.tensors[1].data);
  for (const auto& tensor : model.tensors) EXPECT_TRUE(reads_back(*file, tensor));
}

TEST_F(GgufTensors, ScalarsVectorsAndEmptyTensorsAreMatricesToo) {
  const auto file = open(GgufWriter()
                             .tensor("scalar", Format::F32, {}, 4)
                             .tensor("empty", Format::Q4_0, {32, 0}, 0)
                             .tensor("vector", Format::F16, {7}, 14)
                             .tensor("empty at the end", Format::F32, {0, 2}, 0));
  ASSERT_TRUE(succeeds(file));
  const std::array<std::array<std::size_t, 3>, 4> expected = {
      {{1, 1, 4}, {0, 32, 0}, {1, 7, 14}, {2, 0, 0}}};
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto weights = file->weights(file->tensors()[i].name);
    ASSERT_TRUE(succeeds(weights));
    EXPECT_EQ((std::array{weights->rows, weights->cols, weights->bytes.size()}), expected[i]);
  }
}

TEST_F(GgufTensors, EachExpertIsItsOwnMatrix) {
  constexpr std::size_t expert_bytes = 3 * 18;
  GgufWriter model;
  model.tensor("3d", Format::Q4_0, {32, 3, 512}, 512 * expert_bytes)
      .tensor("4d", Format::Q4_0, {32, 3, 128, 4}, 512 * expert_bytes);
  const auto file = open(model);
  ASSERT_TRUE(succeeds(file));
  for (const auto& written : model.tensors) {
    const auto listed = file->tensor(written.name);
    ASSERT_TRUE(succeeds(listed));
    EXPECT_EQ(listed->experts, 512U);
    EXPECT_EQ(listed->rank, written.shape.size());
    EXPECT_TRUE(std::equal(written.shape.begin(), written.shape.end(), listed->shape.begin()));
    for (std::size_t expert = 0; expert < 512; ++expert) {
      const auto weights = file->weights(written.name, expert);
      ASSERT_TRUE(succeeds(weights));
      ASSERT_EQ(weights->rows, 3U);
      ASSERT_EQ(text(weights->bytes), written.data.substr(expert * expert_bytes, expert_bytes));
    }
    EXPECT_TRUE(fails(file->weights(written.name, 512), StatusCode::invalid_argument,
                      {written.name, "no expert 512"}));
  }
}

TEST_F(GgufTensors, AnAbsentNameIsNotFound) {
  const auto file = open(small_model());
  ASSERT_TRUE(succeeds(file));
  for (const char* absent : {"", "a", "firs", "firstt", "z"}) {
    EXPECT_TRUE(fails(file->weights(absent), StatusCode::not_found, {"no tensor", absent}));
    EXPECT_TRUE(fails(file->tensor(absent), StatusCode::not_found, {"no tensor", absent}));
  }
}

TEST_F(GgufTensors, ViewsSurviveAMove) {
  const GgufWriter model = small_model();
  auto target = open(GgufWriter());
  ASSERT_TRUE(succeeds(target));
  GgufTensor early;
  {
    auto source = open(model);
    ASSERT_TRUE(succeeds(source));
    early = source->tensors()[0];
    *target = std::move(*source);
  }
  EXPECT_EQ(early.name, "first");
  EXPECT_EQ(text(early.bytes), model.tensors[0].data);
  EXPECT_TRUE(reads_back(*target, model.tensors[2]));
  EXPECT_TRUE(succeeds(target->get<std::string_view>("general.name")));
}

template <class File, class... Calls>
constexpr int count_valid(Calls...) {
  return (int{std::is_invocable_v<Calls, File>} + ...);
}

#define CALL_OF(...) [](auto&& f) -> decltype(void(std::declval<decltype(f)>().__VA_ARGS__)) {}

/// How many of the eight calls that return views compile on a File.
template <class File>
constexpr int calls_for_views() {
  return count_valid<File>(CALL_OF(tensors()), CALL_OF(tensor("a")), CALL_OF(weights("a")),
                           CALL_OF(stacked_weights("a")), CALL_OF(metadata()), CALL_OF(warnings()),
                           CALL_OF(template get<std::string_view>("a")),
                           CALL_OF(template get<GgufArray>("a")));
}

#undef CALL_OF

TEST_F(GgufTensors, ATemporaryFileGivesNumbersButNoViews) {
  static_assert(calls_for_views<const GgufFile&>() == 8 && calls_for_views<GgufFile&>() == 8);
  static_assert(calls_for_views<GgufFile>() == 0 && calls_for_views<const GgufFile>() == 0);
  const auto through_arrow =
      [](auto&& result) -> decltype(void(std::declval<decltype(result)>()->weights("a"))) {};
  static_assert(count_valid<const Result<GgufFile>&>(through_arrow) == 1);
  static_assert(count_valid<Result<GgufFile>>(through_arrow) == 0);
  EXPECT_EQ(*open(small_model().key("n", GgufType::u8, "\7")).value().get<int>("n"), 7);
}

TEST_F(GgufTensors, PathsNeedNotBeAscii) {
  const GgufWriter model = small_model();
  const auto file = GgufFile::open(write(u8"modèle 模型.gguf", model.bytes()));
  ASSERT_TRUE(succeeds(file));
  EXPECT_TRUE(reads_back(*file, model.tensors[0]));
  EXPECT_TRUE(
      fails(GgufFile::open(directory() / u8"没有.gguf"), StatusCode::not_found, {"没有.gguf"}));
}

TEST_F(GgufTensors, OffsetsPassFourGibibytes) {
  constexpr std::uint64_t huge = std::uint64_t{5} << 30;
  if (!std::in_range<std::size_t>(huge)) GTEST_SKIP() << "the address space is too small";
  GgufWriter model;
  model.tensor("huge", Format::F32, {1 << 20, 5 << 8}, 0).tensor("after", Format::F32, {8}, 32);
  model.tensors[1].stated_offset = huge;
  const auto path = write("sparse.gguf", model.padded(model.header()));
  std::error_code error;
  std::filesystem::resize_file(path, model.padded(model.header()).size() + huge, error);
  if (error) GTEST_SKIP() << "no room for a sparse file: " << error.message();
  std::ofstream(path, std::ios::binary | std::ios::app) << model.tensors[1].data;

  const auto file = GgufFile::open(path);
  ASSERT_TRUE(succeeds(file));
  EXPECT_EQ(file->tensors()[0].bytes.size(), huge);
  EXPECT_TRUE(reads_back(*file, model.tensors[1]));
}

class GgufRefusals : public GgufTest {
 protected:
  /// Puts one odd tensor at `position` among sound ones, and expects only it to be refused.
  void expect_refused(std::ptrdiff_t position, Format format,
                      const std::vector<std::uint64_t>& shape, std::size_t size,
                      std::initializer_list<std::string_view> phrases) {
    const GgufWriter sound = small_model();
    GgufWriter model = small_model().tensor("odd", format, shape, size);
    std::rotate(model.tensors.begin() + position, model.tensors.end() - 1, model.tensors.end());
    const auto file = open(model);
    ASSERT_TRUE(succeeds(file));
    const GgufTensor& odd = file->tensors()[static_cast<std::size_t>(position)];
    EXPECT_FALSE(odd.supported);
    EXPECT_EQ(odd.format, format);
    EXPECT_TRUE(
        text(odd.bytes).starts_with(model.tensors[static_cast<std::size_t>(position)].data));
    EXPECT_TRUE(fails(file->weights("odd"), StatusCode::unsupported, {"tensor 'odd'"}));
    EXPECT_TRUE(fails(file->weights("odd"), StatusCode::unsupported, phrases));
    for (const auto& tensor : sound.tensors) EXPECT_TRUE(reads_back(*file, tensor));
  }

  static constexpr std::ptrdiff_t in_the_middle = 1;
  static constexpr std::ptrdiff_t at_the_end = 3;
};

TEST_F(GgufRefusals, UnknownType) {
  for (const auto position : {in_the_middle, at_the_end}) {
    expect_refused(position, Format{200}, {64, 2}, 100, {"type id 200 is unknown"});
  }
}

TEST_F(GgufRefusals, TypesThatAreNotMultipliedAreNamed) {
  expect_refused(in_the_middle, Format{24}, {64, 2}, 128, {"does not multiply I8"});
  expect_refused(in_the_middle, Format{26}, {64, 2}, 512, {"does not multiply I32"});
  expect_refused(at_the_end, Format{28}, {64, 2}, 1024, {"does not multiply F64"});
}

TEST_F(GgufRefusals, ASharedIdIsNeverGuessed) {
  for (const auto position : {in_the_middle, at_the_end}) {
    expect_refused(position, Format{42}, {128, 64}, 2048, {"another layout", "2304", "2048"});
    expect_refused(position, Format{42}, {128, 2}, 72, {"Q2_0 or PQ2_0", "both fit"});
    expect_refused(position, Format{36}, {128, 64}, 4608, {"does not multiply IQ4_NL_4_4"});
    expect_refused(position, Format{36}, {128, 64}, 2048, {"I2_S", "2080", "2048"});
  }
}

TEST_F(GgufRefusals, I2SMatricesThatEndWithinABlock) {
  expect_refused(in_the_middle, Format::I2_S, {64, 3}, 48 + 32, {"I2_S", "N * K", "3 x 64"});
  expect_refused(in_the_middle, Format::I2_S, {64, 3, 2}, 96 + 32, {"I2_S", "N * K", "3 x 64"});
}

TEST_F(GgufRefusals, AKnownIdInAnotherSize) {
  for (const auto position : {in_the_middle, at_the_end}) {
    expect_refused(position, Format::Q8_1, {32, 8}, 8 * 40, {"Q8_1", "288", "320"});
  }
  expect_refused(in_the_middle, Format::Q4_0, {32, 16}, 16 * 16, {"Q4_0", "288", "256"});
}

TEST_F(GgufRefusals, RowsThatEndWithinABlock) {
  expect_refused(in_the_middle, Format::Q4_K, {288, 8}, 9 * 144, {"Q4_K", "256", "288"});
}

TEST_F(GgufRefusals, ShapesPastTheLimitsOfAProduct) {
  expect_refused(in_the_middle, Format::F32, {max_cols + 1, 0}, 0, {"K is 16777217"});
  expect_refused(in_the_middle, Format::F32, {0, max_rows + 1}, 0, {"N is 2147483648"});
}

}  // namespace
}  // namespace bitmill::test::tensors_test
