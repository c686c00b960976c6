// What matmul accepts and refuses, and what it says.

#include <atomic>
#include <limits>
#include <thread>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "bitmill/cpu/driver/context_state.hpp"
#include "support/compiled_formats.hpp"
#include "support/random_data.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::front_door_test {
namespace {

constexpr std::size_t m = 6, n = 10, k = 64;
constexpr std::size_t huge = std::numeric_limits<std::size_t>::max() / 2;
constexpr float untouched = 7;

struct FrontDoor : OnIsa {
  void SetUp() override { start(supported_isas().back()); }

  /// Makes the call, and checks that Y is untouched if it fails.
  Status call(MatmulOptions options = {}) {
    Status status = matmul(context(), x, w, y, options);
    EXPECT_TRUE(status.ok() || output == std::vector<float>(m * n, untouched));
    return status;
  }

  std::vector<std::byte> bytes = random_weights(Format::Q4_0, n, k, 1);
  std::vector<float> input = random_floats(m * k, 2);
  std::vector<float> output = std::vector<float>(m * n, untouched);
  MatrixView<const float> x{input.data(), m, k};
  WeightsView w{Format::Q4_0, bytes, n, k};
  MatrixView<float> y{output.data(), m, n};
};

TEST_F(FrontDoor, RefusesMismatchedShapes) {
  x.cols = 32;
  EXPECT_TRUE(refused(call(), {"X has 32 columns", "64"}));
  x = {input.data(), 5, k};
  EXPECT_TRUE(refused(call(), {"X has 5 rows", "6"}));
  y = {output.data(), 5, 9};
  EXPECT_TRUE(refused(call(), {"Y has 9 columns", "10"}));
}

TEST_F(FrontDoor, RefusesBadViews) {
  y.stride = 9;
  EXPECT_TRUE(refused(call(), {"Y", "stride of 9", "10"}));
  y.stride = huge;
  EXPECT_TRUE(refused(call(), {"Y", "does not fit"}));
  x.data = nullptr;
  EXPECT_TRUE(refused(call(), {"X", "null"}));
  x.rows = max_rows + 1;
  EXPECT_TRUE(refused(call(), {"X", "2147483648", "limit"}));
}

TEST_F(FrontDoor, RefusesBadWeights) {
  w.bytes = w.bytes.first(359);
  EXPECT_TRUE(refused(call(), {"Q4_0", "360", "359"}));
  w.row_stride = 35;
  EXPECT_TRUE(refused(call(), {"35", "36"}));
  w.row_stride = huge;
  EXPECT_TRUE(refused(call(), {"W", "does not fit"}));
  w.scale = std::numeric_limits<float>::infinity();
  EXPECT_TRUE(refused(call(), {"scale", "not finite"}));
  w.format = Format{200};
  EXPECT_TRUE(refused(call(), {"200"}, StatusCode::unsupported));
  w.cols = max_cols + 32;
  EXPECT_TRUE(refused(call(), {"16777248", "16777216"}));
}

TEST_F(FrontDoor, RefusesActivationsThatDoNotApply) {
  EXPECT_TRUE(refused(call({Activations::ternary}), {"Q4_0", "ternary"}, StatusCode::unsupported));
  EXPECT_TRUE(refused(call({Activations{9}}), {"9"}));
}

TEST_F(FrontDoor, RefusesAnOutputThatOverlapsAnInput) {
  y.data = &input[m * k - m * n];
  EXPECT_TRUE(refused(call(), {"Y overlaps X"}));
  y.data = reinterpret_cast<float*>(bytes.data());
  EXPECT_TRUE(refused(call(), {"Y overlaps W"}));
}

TEST_F(FrontDoor, WritesBesideXInTheSameMatrix) {
  ASSERT_OK(call());
  std::vector<float> both(m * (k + n));
  for (std::size_t row = 0; row < m; ++row) std::copy_n(&input[row * k], k, &both[row * (k + n)]);
  ASSERT_OK(matmul(context(), {both.data(), m, k, k + n}, w, {&both[k], m, n, k + n}));
  for (std::size_t row = 0; row < m; ++row) {
    EXPECT_TRUE(std::equal(&output[row * n], &output[row * n] + n, &both[row * (k + n) + k]));
  }
}

TEST_F(FrontDoor, EmptyProductsSucceed) {
  ASSERT_OK(matmul(context(), {nullptr, 0, k}, w, {nullptr, 0, n}));
  ASSERT_OK(matmul(context(), x, {Format::Q4_0, {}, 0, k}, {nullptr, m, 0}));
  ASSERT_OK(matmul(context(), {nullptr, m, 0}, {Format::Q4_0, {}, n, 0}, y));
  EXPECT_EQ(output, std::vector<float>(m * n, 0));
}

TEST_F(FrontDoor, RowsWithoutWeightsNeedNoBytesAtAnyStride) {
  const WeightsView empty{Format::Q4_0, {}, max_rows, 0, 177};
  EXPECT_EQ((*detail::checked_rows(empty))[max_rows - 1], nullptr);
  ASSERT_OK(dequantize(empty, {nullptr, max_rows, 0}));
}

TEST_F(FrontDoor, OneFormatFormMatchesTheRunTimeForm) {
  ASSERT_OK(call());
  std::vector<float> flat(m * n);
  std::vector<float> batched(m * n);
  ASSERT_OK(matmul<Format::Q4_0>(context(), x, w, {flat.data(), m, n}));
  ASSERT_OK(matmul<Format::Q4_0>(context(), BatchView<float>{input.data(), 2, 3, k}, w,
                                 {batched.data(), 2, 3, n}));
  EXPECT_EQ(flat, output);
  EXPECT_EQ(batched, output);

  w.format = Format::IQ4_NL;
  EXPECT_TRUE(refused(matmul<Format::Q4_0>(context(), x, w, y), {"Q4_0", "IQ4_NL"}));
}

TEST_F(FrontDoor, RefusesBadBatches) {
  using Input = BatchView<const float>;
  const BatchView<float> out{output.data(), 2, 3, n};
  EXPECT_TRUE(
      refused(matmul(context(), Input{input.data(), 3, 2, k}, w, out), {"batch of 3", "2"}));
  EXPECT_TRUE(
      refused(matmul(context(), Input{input.data(), 2, 3, k, k, 191}, w, out), {"191", "192"}));
  EXPECT_TRUE(refused(matmul(context(), Input{input.data(), huge, 3, k}, w, out), {"X", "limit"}));
}

TEST_F(FrontDoor, AutomaticKeepsOutliersForBlocks) {
  input[5] = 300;
  const auto result = [&](Activations activations) {
    EXPECT_TRUE(succeeded(call({activations})));
    return output;
  };
  EXPECT_EQ(result(Activations::automatic), result(Activations::int8_outliers));
  EXPECT_NE(result(Activations::automatic), result(Activations::int8));
  EXPECT_NE(result(Activations::automatic), result(Activations::f32));
}

TEST_F(FrontDoor, SaysWhichKernelItWouldUse) {
  const std::string isa(name(context().isa()));
  EXPECT_EQ(which_kernel(context(), 4, w)->name(), isa + "/int8_outliers/streaming");
  EXPECT_EQ(which_kernel(context(), 1, w)->isa, detail::isa_for_tokens(context().isa(), 1));
  EXPECT_EQ(which_kernel(context(), 512, w, {Activations::int8})->name(), isa + "/int8/blocked");
  EXPECT_EQ(which_kernel(context(), 512, w, {Activations::f32})->name(), isa + "/f32/blocked");
  EXPECT_EQ(which_kernel(context(), 1, {Format::F16, bytes, 2, k})->activations, Activations::f32);
  EXPECT_TRUE(
      refused(which_kernel(context(), 1, {Format::Q4_K, bytes, 1, 288}).status(), {"288", "256"}));
}

TEST_F(FrontDoor, NamesTheLoopThatTheKernelsTake) {
  const auto packed = pack(w);
  ASSERT_OK(packed.status());
  for (const Isa isa : supported_isas()) {
    const auto on = Context::create({.isa = isa});
    for (const Activations activations : {Activations::int8, Activations::f32}) {
      const auto expect = [&](const auto& weights, std::size_t tokens) {
        detail::Plan plan;
        ASSERT_OK(detail::WeightsAccess::plan(
            weights, {isa, &detail::host_tuning(), 1, {activations}, tokens}, plan));
        EXPECT_EQ(which_kernel(*on, tokens, weights, {activations})->method,
                  plan.loops->cut(plan, {tokens}, n).blocking.streaming ? "streaming" : "blocked");
      };
      for (std::size_t tokens = 1; tokens < 30; ++tokens) {
        expect(w, tokens);
        expect(*packed, tokens);
      }
    }
  }
}

TEST_F(FrontDoor, AListOfFormatsServesEveryCallAndRefusesOthersByName) {
  using enum Format;
  ASSERT_OK(call());
  const std::vector<float> expected = std::exchange(output, std::vector<float>(m * n));
  y.data = output.data();
  ASSERT_OK((matmul<Q8_0, Q4_0>(context(), x, w, y)));
  EXPECT_EQ(output, expected);

  const std::vector<std::int32_t> ids(m);
  const MatrixView<float> rows{input.data(), m, k};
  const auto packed = pack<Q8_0, Q4_0>(w);
  ASSERT_OK(packed.status());
  for (const Status& status :
       {matmul<Q8_0, F16>(context(), x, w, y), matmul<Q8_0, F16>(context(), x, *packed, y),
        matmul(context(), x, {{AnyWeights::of<Q8_0, F16>(w), y}}), pack<Q8_0, F16>(w).status(),
        gather_rows<Q8_0, F16>(*packed, ids, rows), dequantize<Q8_0, F16>(w, rows),
        quantize<Q8_0, F16>(x, Q4_0, bytes), quantize<Q8_0, F16>(context(), x, Q4_0, bytes)})
    EXPECT_TRUE(refused(status, {"only for F16, Q8_0", "given Q4_0"}));
}

TEST_F(FrontDoor, RefusesFormatsThatTheBuildLeavesOut) {
  const auto blocks = random_weights(Format::Q5_0, n, k, 1);
  w = {Format::Q5_0, blocks, n, k};
  EXPECT_TRUE(is_compiled(w.format)
                  ? succeeded(call())
                  : refused(call(), {"this build", "Q5_0"}, StatusCode::unsupported));
}

TEST_F(FrontDoor, EmptyWeightsWaitForAssignment) {
  struct Layer {
    PackedWeights packed;
    TernaryWeights trits;
  } layer;
  EXPECT_TRUE(refused(matmul(context(), x, layer.packed, y), {"64 columns", "W has 0"}));
  EXPECT_TRUE(refused(matmul(context(), x, layer.trits, y), {"64 columns", "W has 0"}));
  layer.packed = pack(w).value();
  ASSERT_OK(matmul(context(), x, layer.packed, y));
}

TEST_F(FrontDoor, RefusesAContextThatWasMovedFrom) {
  Context moved = std::move(context());
  EXPECT_TRUE(refused(call(), {"moved"}));
  ASSERT_OK(matmul(moved, x, w, y));
}

TEST_F(FrontDoor, RefusesAContextThatIsInUse) {
  detail::ContextState& state = *detail::ContextAccess::state(context());
  EXPECT_TRUE(refused(detail::with_sole_use(state, [&] { return call(); }), {"another product"}));
}

TEST_F(FrontDoor, GivesScratchBackAndTakesItAgain) {
  ASSERT_OK(call());
  const std::vector<float> first = output;
  const std::size_t usual = context().scratch_bytes();
  detail::ContextState& state = *detail::ContextAccess::state(context());
  ASSERT_OK(state.staging.reserve(100));
  EXPECT_TRUE(refused(detail::with_sole_use(state, [&] { return context().release_scratch(); }),
                      {"another product"}));
  EXPECT_EQ(context().scratch_bytes(), usual + 100);

  ASSERT_OK(context().release_scratch());
  EXPECT_EQ(context().scratch_bytes(), 0U);
  std::fill(output.begin(), output.end(), untouched);
  ASSERT_OK(call());
  EXPECT_EQ(output, first);
  EXPECT_EQ(context().scratch_bytes(), usual);
}

TEST_F(FrontDoor, CallersThatRaceForAContextAreServedOrRefused) {
  ASSERT_OK(call());
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 300; ++i) {
        std::vector<float> own(m * n, untouched);
        const Status status = matmul(context(), x, w, {own.data(), m, n});
        ASSERT_TRUE(status.ok() || refused(status, {"another product"}));
        ASSERT_EQ(own, status.ok() ? output : std::vector<float>(m * n, untouched));
      }
    });
  }
}

TEST_F(FrontDoor, ContextsShareWeights) {
  const std::size_t rows = 4096;
  const auto shared = random_weights(Format::Q4_0, rows, k, 3);
  const auto run = [&](Context& on) {
    std::vector<float> out(m * rows);
    EXPECT_TRUE(succeeded(matmul(on, x, {Format::Q4_0, shared, rows, k}, {out.data(), m, rows})));
    return out;
  };
  const auto expected = run(context());

  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      auto own = Context::create({.threads = 2, .isa = context().isa()});
      ASSERT_OK(own.status());
      for (int i = 0; i < 20; ++i) ASSERT_EQ(run(*own), expected);
    });
  }
}

TEST_F(FrontDoor, TakesTheLongestRow) {
  const std::vector<float> ones(max_cols, 1.0F);
  std::vector<std::byte> row(*row_bytes(Format::Q4_0, max_cols), std::byte{0x99});
  for (std::size_t at = 0; at < row.size(); at += 18) detail::write_half(&row[at], 1.0F);
  float sum = 0;
  ASSERT_OK(matmul(context(), {ones.data(), 1, max_cols}, {Format::Q4_0, row, 1, max_cols},
                   {&sum, 1, 1}));
  EXPECT_EQ(sum, static_cast<float>(max_cols));
}

}  // namespace
}  // namespace bitmill::support::front_door_test
