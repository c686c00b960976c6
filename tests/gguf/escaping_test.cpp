// What a file names must not reach a terminal as it is, in messages or in the demo's table.
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "../../examples/demo/table.hpp"
#include "bitmill/gguf.hpp"
#include "fixture.hpp"

namespace bitmill::test::escaping_test {
namespace {

using GgufEscaping = GgufTest;

const std::string raw("\x1B[2J\r\n\0\x7F\x9B%s", 11);
const std::string escaped = R"(\x1b[2J\x0d\x0a\x00\x7f\x9b%s)";

testing::AssertionResult shows_it_escaped(const std::string& text) {
  const auto is_control = [](char c) { return (c >= 0 && c < ' ') || c == '\x7F' || c == '\x9B'; };
  if (text.find(escaped) != std::string::npos && std::ranges::none_of(text, is_control))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << testing::PrintToString(text);
}

template <class T>
testing::AssertionResult shows_it_escaped(const Result<T>& result) {
  return shows_it_escaped(result.status().message());
}

GgufWriter one_tensor(Format format = Format::F32) {
  return GgufWriter().tensor(raw, format, {64, 1}, 256);
}

TEST_F(GgufEscaping, InRefusalsToOpen) {
  EXPECT_TRUE(shows_it_escaped(open(raw)));
  EXPECT_TRUE(shows_it_escaped(open(GgufWriter().key(raw, GgufType{13}, "x"))));
  EXPECT_TRUE(
      shows_it_escaped(open(GgufWriter().key(raw, GgufType::u8, "x").key(raw, GgufType::u8, "x"))));
  EXPECT_TRUE(shows_it_escaped(open(one_tensor().tensor(raw, Format::F32, {8}, 32))));
  EXPECT_TRUE(shows_it_escaped(
      open(GgufWriter().tensor(raw, Format::F32, std::vector<std::uint64_t>(65, 1), 4))));

  const std::string header = one_tensor().header(), bytes = one_tensor().bytes();
  EXPECT_TRUE(shows_it_escaped(open(header.substr(0, header.size() - 1))));
  EXPECT_TRUE(shows_it_escaped(open(bytes.substr(0, bytes.size() - 1))));

  // Overlapping, misaligned, and past the end.
  for (const unsigned offset : {0U, 257U, 4096U}) {
    GgufWriter model = one_tensor().tensor(raw + "2", Format::F32, {8}, 32);
    model.tensors[1].stated_offset = offset;
    EXPECT_TRUE(shows_it_escaped(open(model))) << offset;
  }
}

TEST_F(GgufEscaping, InRefusalsOfAnOpenFile) {
  const auto file = open(one_tensor().key(raw, GgufType::string, encode_string(raw)));
  ASSERT_TRUE(succeeds(file));
  EXPECT_TRUE(shows_it_escaped(file->get<int>(raw)));
  EXPECT_TRUE(shows_it_escaped(file->get<int>(raw + "absent")));
  EXPECT_TRUE(shows_it_escaped(file->tensor(raw + "absent")));
  EXPECT_TRUE(shows_it_escaped(file->weights(raw, 1)));
  const auto unknown = open(one_tensor(Format{200}));
  EXPECT_TRUE(shows_it_escaped(unknown->weights(raw)));

  GgufWriter scaled;
  scaled.tensor(raw, Format::NVFP4, {64}, 36).tensor(raw + ".scale", Format::F32, {2}, 8);
  const auto badly_scaled = open(scaled);
  EXPECT_TRUE(shows_it_escaped(badly_scaled->weights(raw)));
}

TEST_F(GgufEscaping, LongNamesAreCut) {
  const std::string name = "\x1B[2J\n\x9B" + std::string(1000, 'x');
  const auto file = open(GgufWriter().key(name, GgufType{13}, "x"));
  EXPECT_TRUE(fails(file, StatusCode::invalid_file, {R"('\x1b[2J\x0a\x9bxxx)", "x...'"}));
  EXPECT_LT(file.status().message().size(), name.size());
}

TEST_F(GgufEscaping, InTheTableOfTheDemo) {
  const auto file = open(one_tensor(Format{200}));
  ASSERT_TRUE(succeeds(file));
  const demo::Matrix tensor{std::string(file->tensors()[0].name), 1, 1, 1, {}};
  const demo::Table table({&tensor, 1});
  EXPECT_TRUE(shows_it_escaped(table.row(tensor, demo::Trial{Format::F32, "kernel", 0, 1}, 1)));
  EXPECT_TRUE(shows_it_escaped(table.row(tensor, file->weights(raw).status(), 1)));
}

}  // namespace
}  // namespace bitmill::test::escaping_test
