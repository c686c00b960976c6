// What attention refuses, and how much memory it takes.

#include "attention/scene.hpp"

namespace bitmill::attention_tests {
namespace {

class AttentionRefusals : public testing::Test {
 protected:
  /// On a context and as a task, after `spoil` has changed a sound call.
  template <class Spoil>
  void expect(Spoil spoil, std::initializer_list<std::string_view> words,
              StatusCode code = StatusCode::invalid_argument) {
    Attention call = scene.call();
    spoil(call);
    EXPECT_TRUE(support::refused(attend(context, call), words, code));
    const auto task = AttentionTask::create(call);
    Status status = task.status();
    if (task.ok()) {
      std::vector<std::byte> workspace(task->workspace_bytes());
      ASSERT_OK(task->prepare(workspace, 0, 1));
      status = task->compute(workspace, 0, 1);
    }
    EXPECT_TRUE(support::refused(status, words, code));
    EXPECT_EQ(scene.y, Floats(scene.y.size(), 7.0F));
  }

  void expect_of(std::vector<Sequence> sequences, std::initializer_list<std::string_view> words) {
    expect(
        [&](Attention& a) {
          a.k.rows = a.v.rows = 50;
          a.k.pages = a.v.pages = 3;
          a.sequences = sequences;
        },
        words);
  }

  Scene scene{{}};
  Context context = Context::create({.threads = 2}).value();
};

TEST_F(AttentionRefusals, NameTheFaultOfACache) {
  expect([](Attention& a) { a.k.format = Format::Q4_K; }, {"Q4_K", "IQ4_NL"},
         StatusCode::unsupported);
  expect([](Attention& a) { a.v.format = Format{999}; }, {"999"}, StatusCode::unsupported);
  expect([](Attention& a) { a.k.heads = 0; }, {"K", "heads", "got 0"});
  expect([](Attention& a) { a.v.width = 60; }, {"V", "multiple of 8", "60"});
  expect([](Attention& a) { a.k.format = Format::Q8_0, a.k.width = 48; }, {"multiple of 32", "48"});
  expect([](Attention& a) { a.k.width = 2048; }, {"1024", "2048"});
  expect([](Attention& a) { a.v.bytes = a.v.bytes.subspan(1); }, {"V", "38400", "38399"});
  expect([](Attention& a) { a.k.row_stride = 64; }, {"stride of 64", "128"});
  expect([](Attention& a) { a.k.row_stride = SIZE_MAX / 100; }, {"does not fit"});
  expect([](Attention& a) { a.k.pages = SIZE_MAX; }, {"limit"});
  expect([](Attention& a) { --a.v.rows; }, {"150 rows", "149"});
}

TEST_F(AttentionRefusals, NameTheFaultOfAMatrixOrAnOption) {
  const Floats some(5 * 150);
  expect(
      [&](Attention& a) {
        a.q = MatrixView{some.data(), 1, 192};
      },
      {"192 columns", "2 heads of 64"});
  expect([&](Attention& a) { a.y = scene.y_rows(0, 4); }, {"5 x 384", "4 x 384"});
  expect([&](Attention& a) { a.q = MatrixView{scene.y.data(), 5, 384}; }, {"Y overlaps Q"});
  expect([&](Attention& a) { a.sinks = std::span(scene.y).first(6); }, {"Y overlaps the sinks"});
  expect([&](Attention& a) { a.mask = MatrixView{some.data(), 4, 150}; }, {"5 rows", "mask 4"});
  expect(
      [&](Attention& a) {
        a.mask = MatrixView{some.data(), 5, 149};
      },
      {"150 keys", "149 columns"});
  expect([&](Attention& a) { a.sinks = some; }, {"6 heads", "750 sinks"});
  expect([](Attention& a) { a.scale = hidden; }, {"scale"});
  expect([](Attention& a) { a.soft_cap = -1; }, {"soft cap"});
  expect([](Attention& a) { a.causal = false, a.window = 9; }, {"window of 9", "causal"});
}

TEST_F(AttentionRefusals, NameTheFaultOfASequence) {
  const std::int32_t sound[]{2, 0}, too_high[]{0, 3}, too_low[]{-2};
  expect_of({{4, 9}}, {"4 tokens", "5 rows"});
  expect_of({{4, 9}, {SIZE_MAX, 9}}, {"more tokens", "5 rows"});
  expect_of({{5, 4}}, {"sequence 0", "4 keys", "5 tokens"});
  expect_of({{1, 1}, {4, 51}}, {"sequence 1", "51 keys", "50 rows"});
  expect_of({{2, 2}, {1, 1}, {1, 1}, {1, 1}}, {"sequence 3", "no page"});
  expect_of({{5, 101, sound}}, {"101 keys", "2 pages of 50"});
  expect_of({{5, SIZE_MAX, sound}}, {"limit"});
  expect_of({{1, 1}, {4, 51, too_high}}, {"entry 1", "sequence 1", "is 3", "3 pages"});
  expect_of({{5, 5, too_low}}, {"entry 0", "is -2"});
}

TEST_F(AttentionRefusals, IncludeATaskThatWasNotPrepared) {
  const AttentionTask task = AttentionTask::create(scene.call()).value();
  std::vector<std::byte> workspace(task.workspace_bytes());
  EXPECT_TRUE(support::refused(task.compute(workspace, 0, 1), {"prepare"}));
  EXPECT_TRUE(support::refused(task.prepare(std::span(workspace).subspan(1), 0, 1), {"needs"}));
}

TEST(AttentionMemory, DoesNotGrowWithTheContext) {
  const auto bytes_for = [](std::size_t keys) {
    Scene scene({2, keys, 2, 1, 8});
    return AttentionTask::create(scene.call(), {.threads = 4}).value().workspace_bytes();
  };
  EXPECT_EQ(bytes_for(2), bytes_for(40000));
}

}  // namespace
}  // namespace bitmill::attention_tests
