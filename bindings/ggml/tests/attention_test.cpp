// Holds flash attention to ggml's, and its error to ggml's error.
#include <fstream>
#include <limits>

#include "graphs.hpp"

namespace plugin_tests {
namespace {

constexpr float hidden = -std::numeric_limits<float>::infinity();

struct Case {
  std::int64_t tokens = 3;
  std::int64_t keys = 150;
  ggml_type type = GGML_TYPE_F16;
  std::int64_t width = 64;
  std::int64_t heads = 4;
  std::int64_t cache_heads = 2;
  std::int64_t slices = 1;
  bool heads_apart = false;  ///< In Q.
  bool has_sinks = false;
  float soft_cap = 0;
  float alibi = 0;
  std::int32_t padding = 0;  ///< If not 0, the keys come from a list of rows that this pads.
  Floats recorded{};         ///< Q, K and V, in place of random ones.
};

/// Writes the floats in the tensor's type, and leaves them as it has rounded them.
void set(ggml_tensor* tensor, Floats& values) {
  Bytes bytes(ggml_nbytes(tensor));
  ggml_quantize_chunk(tensor->type, values.data(), bytes.data(), 0, 1, ggml_nelements(tensor),
                      nullptr);
  if (const auto to_float = ggml_get_type_traits(tensor->type)->to_float)
    to_float(bytes.data(), values.data(), ggml_nelements(tensor));
  ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
}

struct Outcome {
  Floats y;
  bool was_taken;
  std::array<Floats, 3> qkv;
};

/// The plug-in leaves a mask for each head to ggml, which is how a test gets ggml's own result.
Outcome attend(const Case& a, bool by_ggml, int threads = 2) {
  const ggml_context_ptr context = make_context();
  ggml_context* const c = context.get();
  const std::int64_t caches = a.padding != 0 ? 1 : a.slices;
  const std::array inputs{
      a.heads_apart ? ggml_new_tensor_4d(c, GGML_TYPE_F32, a.width, a.tokens, a.heads, a.slices)
                    : ggml_new_tensor_4d(c, GGML_TYPE_F32, a.width, a.heads, a.tokens, a.slices),
      ggml_new_tensor_4d(c, a.type, a.width, a.cache_heads, a.keys, caches),
      ggml_new_tensor_4d(c, a.type, a.width, a.cache_heads, a.keys, caches)};
  const auto by_head = [c](ggml_tensor* tensor) { return ggml_permute(c, tensor, 0, 2, 1, 3); };
  ggml_tensor* const mask =
      ggml_new_tensor_4d(c, GGML_TYPE_F16, a.keys, a.tokens, by_ggml ? a.heads : 1, a.slices);
  ggml_tensor* const rows = ggml_new_tensor_2d(c, GGML_TYPE_I32, a.keys, a.slices);
  ggml_tensor* const sinks = ggml_new_tensor_1d(c, GGML_TYPE_F32, a.heads);
  ggml_tensor* const node = ggml_flash_attn_ext_rows(
      c, a.heads_apart ? inputs[0] : by_head(inputs[0]), by_head(inputs[1]), by_head(inputs[2]),
      mask, a.padding != 0 ? rows : nullptr, 0.125F, a.alibi, a.soft_cap);
  if (a.has_sinks) ggml_flash_attn_ext_add_sinks(node, sinks);

  Outcome outcome{};
  const std::uint64_t before = products();
  outcome.y = evaluate(c, node, threads, [&] {
    std::mt19937 random(3);
    std::normal_distribution<float> normal(0, 1.5F);
    auto next = a.recorded.begin();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      outcome.qkv[i].resize(static_cast<std::size_t>(ggml_nelements(inputs[i])));
      for (float& value : outcome.qkv[i]) value = a.recorded.empty() ? normal(random) : *next++;
      set(inputs[i], outcome.qkv[i]);
    }
    fill(*sinks, random);

    const auto is_padding = [&](std::int64_t key) { return a.padding != 0 && key % 9 == 4; };
    Floats hides;
    for (std::int64_t i = 0; i < ggml_nelements(mask); ++i) {
      const std::int64_t key = i % a.keys, own = a.keys - a.tokens + i / a.keys % a.tokens;
      hides.push_back(key > own || is_padding(key) ? hidden : 0);
    }
    set(mask, hides);
    auto* const list = static_cast<std::int32_t*>(rows->data);
    for (std::int64_t i = 0; i < ggml_nelements(rows); ++i)
      list[i] = is_padding(i % a.keys) ? a.padding
                                       : static_cast<std::int32_t>((i * 7 + i / a.keys) % a.keys);
  });
  outcome.was_taken = products() != before;
  return outcome;
}

void expect_attention(const Case& a) {
  const Outcome ours = attend(a, false), theirs = attend(a, true);
  EXPECT_TRUE(ours.was_taken && !theirs.was_taken);
  EXPECT_LT(relative_error(ours.y, theirs.y), 0.03);  // ggml rounds Q, to as few as 8 bits
  EXPECT_EQ(attend(a, false, 3).y, ours.y);
}

TEST_F(Plugin, AttendsOverEveryTypeOfCache) {
  for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0,
                               GGML_TYPE_Q4_0, GGML_TYPE_IQ4_NL}) {
    SCOPED_TRACE(ggml_type_name(type));
    for (const std::int64_t tokens : {1, 20}) expect_attention({tokens, 600, type});
  }
}

TEST_F(Plugin, AttendsInEveryLayoutAndWithEveryOption) {
  expect_attention({.slices = 3});
  expect_attention({.slices = 2, .heads_apart = true});
  expect_attention({.slices = 2, .padding = -1});
  expect_attention({.keys = 5, .has_sinks = true});
  expect_attention({.soft_cap = 2});
}

TEST_F(Plugin, LeavesOtherAttentionToGgml) {
  for (const Case& a :
       {Case{.type = GGML_TYPE_Q5_1}, Case{.width = 36}, Case{.alibi = 8}, Case{.padding = -2}}) {
    const Outcome ours = attend(a, false);
    EXPECT_FALSE(ours.was_taken);
    EXPECT_EQ(ours.y, attend(a, true).y);
  }
}

/// For one head of the cache.
std::vector<double> in_doubles(const Case& a, const std::array<Floats, 3>& qkv) {
  const auto& [q, keys, values] = qkv;
  const auto width = static_cast<std::size_t>(a.width);
  std::vector<double> y(q.size());
  for (std::size_t query = 0; query < q.size() / width; ++query) {
    const auto seen =
        static_cast<std::size_t>(a.keys - a.tokens + 1) + query / static_cast<std::size_t>(a.heads);
    double total = 0;
    for (std::size_t key = 0; key < seen; ++key) {
      double score = 0;
      for (std::size_t i = 0; i < width; ++i)
        score += double{q[query * width + i]} * keys[key * width + i];
      const double weight = std::exp(score / 8);
      total += weight;
      for (std::size_t i = 0; i < width; ++i)
        y[query * width + i] += weight * values[key * width + i];
    }
    for (std::size_t i = 0; i < width; ++i) y[query * width + i] /= total;
  }
  return y;
}

TEST_F(Plugin, AttendsWithNoMoreErrorThanGgml) {
  Floats recorded((64 + 2 * 160) * 64);
  ASSERT_TRUE(std::ifstream(BITMILL_TEST_DATA "/vectors/smollm2.attention", std::ios::binary)
                  .read(reinterpret_cast<char*>(recorded.data()),
                        static_cast<std::streamsize>(4 * recorded.size())));
  // Two heads repeat the recorded queries. With 64 tokens, ggml takes its most exact path for F16.
  Floats doubled;
  for (auto row = recorded.begin(); row != recorded.end(); row += 64) {
    for (int copies = row < recorded.begin() + 64 * 64 ? 2 : 1; copies != 0; --copies)
      doubled.insert(doubled.end(), row, row + 64);
  }
  for (const ggml_type type : {GGML_TYPE_F16, GGML_TYPE_Q8_0}) {
    for (const Case& a :
         {Case{.tokens = 64,
         .keys = 160,
         .type = type,
         .heads = 2,
         .cache_heads = 1,
         .recorded = doubled},
          Case{.tokens = 1, .keys = 131072, .type = type, .heads = 2, .cache_heads = 1}}) {
      const Outcome ours = attend(a, false);
      const auto exact = in_doubles(a, ours.qkv);
      const double error = relative_error(ours.y, exact),
                   theirs = relative_error(attend(a, true).y, exact);
      std::printf("%s, %d keys: %.2g, and ggml %.2g\n", ggml_type_name(type),
                  static_cast<int>(a.keys), error, theirs);
      EXPECT_LE(error, theirs);
    }
  }
}

}  // namespace
}  // namespace plugin_tests
