// Models in several files.
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "bitmill/gguf.hpp"
#include "fixture.hpp"

namespace bitmill::test::split_test {
namespace {

constexpr StatusCode invalid = StatusCode::invalid_file;

class GgufSplit : public GgufTest {
 protected:
  /// The first shard holds only keys, as it may in published models.
  std::array<GgufWriter, 3> shards = {
      GgufWriter().key("general.name", GgufType::string, encode_string("split")).split(0, 3, 3),
      GgufWriter()
          .split(1, 3, 3)
          .tensor("a", Format::Q4_0, {32, 3}, 54)
          .tensor("b", Format::F32, {16}, 64),
      GgufWriter().split(2, 3, 3).tensor("c", Format::Q8_0, {32, 5}, 170)};

  std::filesystem::path path(std::size_t shard) const {
    std::filesystem::path name = directory() / u8"modèle-0000";
    return name += std::to_string(shard + 1) + "-of-00003.gguf";
  }

  Result<GgufFile> write_and_open(std::size_t shard) const {
    for (std::size_t i = 0; i < shards.size(); ++i) write(path(i), shards[i].bytes());
    return GgufFile::open(path(shard));
  }

  void expect_whole_model(const Result<GgufFile>& file) const {
    ASSERT_TRUE(succeeds(file));
    std::string names;
    for (const GgufTensor& tensor : file->tensors()) names += tensor.name;
    EXPECT_EQ(names, "abc");
    EXPECT_TRUE(succeeds(file->get<std::string_view>("general.name")));
    for (const GgufWriter& shard : shards) {
      for (const auto& tensor : shard.tensors) EXPECT_TRUE(reads_back(*file, tensor));
    }
  }
};

TEST_F(GgufSplit, AnyShardOpensTheWholeModel) {
  for (std::size_t i = 0; i < shards.size(); ++i) expect_whole_model(write_and_open(i));
}

TEST_F(GgufSplit, EveryShardIsReadIntoMemory) {
  expect_whole_model(write_and_open(0));
  const auto file = GgufFile::open(path(1), {.read_into_memory = true});
  for (std::size_t i = 0; i < shards.size(); ++i) write(path(i), "");
  expect_whole_model(file);
}

TEST_F(GgufSplit, LaterShardsMayOrMayNotKeepTheAlignmentOfTheFirst) {
  const auto original = shards;
  for (const std::uint32_t alignment : {8U, 24U, 64U, 256U}) {
    // Moves the end of the header through every position within the padding.
    for (std::size_t filler = 0; filler < 64; filler += 7) {
      SCOPED_TRACE(testing::Message() << "alignment " << alignment << ", filler " << filler);
      shards = original;
      shards[0].align(alignment);
      shards[1].key("filler", GgufType::string, encode_string(std::string(filler, ' ')));
      expect_whole_model(write_and_open(0));
      shards[1].alignment = alignment;
      expect_whole_model(write_and_open(0));
      shards[2].align(16);
      expect_whole_model(write_and_open(2));
    }
  }
}

TEST_F(GgufSplit, TrailingBytesDoNotShiftTheDataOfAShard) {
  shards[0].align(256);
  for (const std::size_t alignment : {32U, 256U}) {
    shards[1].alignment = shards[2].alignment = alignment;
    for (const std::size_t trailing : {100U, 4096U}) {
      for (std::size_t i = 0; i < shards.size(); ++i)
        write(path(i), shards[i].bytes() + std::string(trailing, '\0'));
      expect_whole_model(GgufFile::open(path(0)));
    }
  }
}

TEST_F(GgufSplit, AShardThatMisstatesItsAlignmentIsNotMisread) {
  const GgufWriter original = shards[1];
  for (const std::uint32_t stated : {8U, 256U}) {
    shards[1] = original;
    shards[1].key("general.alignment", GgufType::u32, encode(stated));
    EXPECT_TRUE(fails(write_and_open(0), invalid, {"-00002-of-00003.gguf: ", "laid out for 32"}));
  }
}

TEST_F(GgufSplit, ShardsMayBeLinksToFilesOfAnyName) {
  for (std::size_t i = 0; i < shards.size(); ++i) {
    std::error_code error;
    std::filesystem::create_symlink(write(std::to_string(i), shards[i].bytes()), path(i), error);
    if (error) GTEST_SKIP() << "no symbolic links: " << error.message();
  }
  expect_whole_model(GgufFile::open(path(1)));
}

TEST_F(GgufSplit, AMergedModelKeepsItsSplitKeys) {
  const auto file = open(small_model().split(0, 0, 3));
  ASSERT_TRUE(succeeds(file));
  EXPECT_EQ(file->tensors().size(), 3U);
}

TEST_F(GgufSplit, AMissingShardIsNamed) {
  write(path(0), shards[0].bytes());
  write(path(2), shards[2].bytes());
  EXPECT_TRUE(fails(GgufFile::open(path(2)), StatusCode::not_found,
                    {"-00002-of-00003.gguf: ", "shard 2 of 3 is missing"}));
}

TEST_F(GgufSplit, ADamagedShardIsNamed) {
  ASSERT_TRUE(succeeds(write_and_open(0)));
  const std::string bytes = shards[2].bytes();
  write(path(2), bytes.substr(0, bytes.size() - 1));
  EXPECT_TRUE(fails(GgufFile::open(path(0)), invalid, {"-00003-of-00003.gguf: ", "truncated"}));
  write(path(1), "<html>");
  EXPECT_TRUE(fails(GgufFile::open(path(0)), invalid, {"-00002-of-00003.gguf: ", "HTML"}));
}

TEST_F(GgufSplit, AShardOfAnotherModelIsNamed) {
  for (const GgufWriter& stranger : {GgufWriter().split(2, 3, 3), GgufWriter().split(1, 4, 3),
                                     GgufWriter().split(1, 3, 9), small_model()}) {
    shards[1] = stranger;
    EXPECT_TRUE(fails(write_and_open(0), invalid, {"-00002-of-00003.gguf: ", "mismatched shard"}));
  }
}

TEST_F(GgufSplit, TheTensorsMustAddUp) {
  shards[2].tensor("d", Format::F32, {8}, 32);
  EXPECT_TRUE(fails(write_and_open(0), invalid, {"hold 4 tensors", "split.tensors.count is 3"}));
  shards[2].tensors.clear();
  EXPECT_TRUE(fails(write_and_open(0), invalid, {"hold 2 tensors", "split.tensors.count is 3"}));
}

TEST_F(GgufSplit, ANameMayNotRepeatAcrossShards) {
  shards[2].tensors[0].name = "a";
  EXPECT_TRUE(fails(write_and_open(0), invalid, {"duplicate tensor 'a'"}));
}

TEST_F(GgufSplit, ARenamedShardSaysWhatItShouldBeCalled) {
  EXPECT_TRUE(fails(GgufFile::open(write("renamed.gguf", shards[1].bytes())), invalid,
                    {"renamed.gguf: ", "shard 2 of 3", "ends in -00002-of-00003.gguf"}));
}

TEST_F(GgufSplit, WrongSplitKeys) {
  EXPECT_TRUE(fails(open(GgufWriter().split(3, 3, 0)), invalid, {"split.no is 3"}));
  EXPECT_TRUE(fails(open(GgufWriter().split(0, 2, -1)), invalid, {"split.tensors.count", "-1"}));
  EXPECT_TRUE(fails(open(GgufWriter().split(0, 2, 1 << 30)), StatusCode::unsupported, {"tensors"}));
  EXPECT_TRUE(fails(open(GgufWriter().key("split.count", GgufType::u32, encode(2U))), invalid,
                    {"no key 'split.no'"}));
  EXPECT_TRUE(fails(open(GgufWriter().key("split.count", GgufType::u32, encode(65536U))),
                    StatusCode::unsupported, {"shards is 65536"}));
}

}  // namespace
}  // namespace bitmill::test::split_test
