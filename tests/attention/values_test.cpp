// Attention against its definition, on each instruction set.

#include "attention/scene.hpp"
#include "support/guarded_buffer.hpp"

namespace bitmill::attention_tests {
namespace {

class AttentionValues : public support::OnIsa, public testing::WithParamInterface<Isa> {
 protected:
  void SetUp() override { start(GetParam()); }

  void expect_exact(Scene& scene, const Attention& call, const Floats& mask = {}) {
    EXPECT_LT(error_of(scene.run(context(), call), scene.exact(call, mask)), 1e-6);
  }
};

INSTANTIATE_TEST_SUITE_P(Isas, AttentionValues, support::all_isas(),
                         testing::PrintToStringParamName());

TEST_P(AttentionValues, ReadsEveryFormatUpToTheEdgeOfItsMemory) {
  for (std::size_t i = 0; i < 2 * cache_formats.size(); ++i) {
    const Format keys = cache_formats[i / 2];
    const Format values = cache_formats[(i / 2 + i % 2) % cache_formats.size()];
    SCOPED_TRACE(testing::Message() << name(keys) << " and " << name(values));
    for (const auto guard : {support::Guard::before, support::Guard::after}) {
      Scene scene({guard == support::Guard::before ? 7U : 1U, 70, 4, 2, 96, 96, keys, values});
      const support::GuardedBuffer k(scene.k.bytes, guard, 1), v(scene.v.bytes, guard);
      Attention call = scene.call();
      call.k.bytes = k.bytes();
      call.v.bytes = v.bytes();
      expect_exact(scene, call);
    }
  }
}

TEST_P(AttentionValues, TakesHeadsOfEveryWidth) {
  for (const std::size_t width : {8U, 32U, 40U, 72U, 80U, 112U, 128U, 256U}) {
    for (const std::size_t tokens : {1U, 3U}) {
      Scene scene({tokens, 67, 2, 1, width, width, width % 3 == 0 ? Format::F32 : Format::F16});
      const support::GuardedBuffer v(scene.v.bytes);
      Attention call = scene.call();
      call.v.bytes = v.bytes();
      SCOPED_TRACE(width);
      expect_exact(scene, call);
    }
  }
}

TEST_P(AttentionValues, TakesGroupsOfEverySize) {
  for (const std::size_t group : {1U, 2U, 3U, 4U, 5U, 6U, 7U, 13U, 400U}) {
    Scene scene({1, 66, 2 * group, 2, 32, 48});
    expect_exact(scene, scene.call());
  }
}

TEST_P(AttentionValues, ReadsLatentValuesFromTheKeys) {
  for (const Format format : {Format::F16, Format::Q8_0}) {
    Scene scene({2, 70, 8, 1, 576, 512, format});
    for (std::size_t row = 0; row < scene.keys; ++row)
      std::copy_n(&scene.k.floats[row * 576], 512, &scene.v.floats[row * 512]);
    Attention call = scene.call();
    call.v = call.k;
    call.v.width = 512;
    call.v.row_stride = scene.k.row_size;
    expect_exact(scene, call);
  }
}

TEST_P(AttentionValues, HonoursEveryOption) {
  Scene scene({9, 600, 4, 2, 32});
  const Floats sinks{4, hidden, -3, 20}, mask = ragged_mask(scene.tokens, scene.keys);
  for (unsigned options = 0; options < 24; ++options) {
    Attention call = scene.call();
    call.causal = options % 3 != 0;
    call.window = options % 3 == 2 ? 100 : 0;
    if (options / 3 % 2 != 0) call.sinks = sinks;
    if (options / 6 % 2 != 0) call.soft_cap = 5, call.scale = 0.3F;
    if (options >= 12) call.mask = MatrixView{mask.data(), scene.tokens, scene.keys};
    SCOPED_TRACE(options);
    expect_exact(scene, call, options >= 12 ? mask : Floats());
  }
}

TEST_P(AttentionValues, GivesZerosWhereAllIsHidden) {
  Scene scene({3, 130});
  Floats mask(3 * 130, hidden);
  mask[130 + 5] = -1e30F;  // a lone key counts, however low its score
  Attention call = scene.call();
  call.mask = MatrixView{mask.data(), 3, 130};
  expect_exact(scene, call, mask);
  const auto row = static_cast<std::ptrdiff_t>(scene.y.size() / 3);
  EXPECT_EQ(std::count(scene.y.begin(), scene.y.begin() + row, 0.0F), row);
  EXPECT_EQ(std::count(scene.y.end() - row, scene.y.end(), 0.0F), row);

  const Sequence without_keys[]{{3, 0}};
  call.causal = false;
  call.sequences = without_keys;
  EXPECT_EQ(scene.run(context(), call), Floats(scene.y.size()));
}

TEST_P(AttentionValues, LetsNoHiddenKeySpoilARow) {
  for (const Format format : {Format::F16, Format::Q8_0}) {
    Scene scene({10, 100, 4, 2, 64, 64, format});
    const Floats clean = scene.run(context(), scene.call());
    const auto is_nan = [](float value) { return std::isnan(value); };
    for (Cache* cache : {&scene.v, &scene.k}) {
      std::memset(&cache->bytes[95 * cache->row_size], 0xFF, cache->row_size);
      const Floats y = scene.run(context(), scene.call());
      const auto middle = y.begin() + static_cast<std::ptrdiff_t>(y.size() / 2);
      EXPECT_TRUE(std::equal(y.begin(), middle, clean.begin()));
      EXPECT_TRUE(std::all_of(middle, y.end(), is_nan));
    }
  }
}

TEST_P(AttentionValues, StaysAccurateOverALongContext) {
  static Scene scene({1, 131072, 2, 1, 32});
  static const auto exact = scene.exact(scene.call());
  EXPECT_LT(error_of(scene.run(context(), scene.call()), exact), 1e-6);
}

TEST_P(AttentionValues, TakesAndGivesHalves) {
  Scene scene({});
  const Floats mask = ragged_mask(scene.tokens, scene.keys);
  std::vector<Bfloat16> q, y(scene.y.size());
  std::vector<Half> half_mask;
  for (float& value : scene.q)
    value = detail::bfloat_to_float(q.emplace_back(Bfloat16{detail::float_to_bfloat(value)}).bits);
  half_mask.reserve(mask.size());
  for (const float value : mask) half_mask.push_back({detail::float_to_half(value)});

  Attention call = scene.call();
  call.mask = MatrixView{mask.data(), scene.tokens, scene.keys};
  const Floats expected = scene.run(context(), call);
  call.q = MatrixView{q.data(), scene.tokens, q.size() / scene.tokens};
  call.y = MatrixView{y.data(), scene.tokens, y.size() / scene.tokens};
  call.mask = MatrixView{half_mask.data(), scene.tokens, scene.keys};
  ASSERT_OK(attend(context(), call));
  EXPECT_TRUE(std::equal(y.begin(), y.end(), expected.begin(),
                         [](Bfloat16 a, float b) { return a.bits == detail::float_to_bfloat(b); }));
}

}  // namespace
}  // namespace bitmill::attention_tests
