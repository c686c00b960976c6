// Holds products and packed weights to what ggml computes without the plug-in.
#include "graphs.hpp"

namespace plugin_tests {
namespace {

/// Both sides round X to 8 bits, but not always in the same blocks, which leaves under 1%.
void expect_product(ggml_type type, const Shape& shape, const Build& build) {
  SCOPED_TRACE(ggml_type_name(type));
  const std::uint64_t before = products();
  const Floats expected = compute(Weights(type, shape, Home::ggml), build);
  ASSERT_EQ(products(), before);

  const Floats actual = compute(Weights(type, shape, Home::in_place), build);
  EXPECT_LT(relative_error(actual, expected), 0.015);

  const Weights packed(type, shape);
  for (const int threads : {1, 2, 3}) EXPECT_EQ(compute(packed, build, threads), actual);
  EXPECT_EQ(products() - before, 4U);
}

/// The ids are the first columns of a wider matrix, as llama.cpp's top-k leaves them.
ggml_tensor* route(ggml_context* c, ggml_tensor* w, ggml_tensor* x) {
  ggml_tensor* const order = ggml_new_tensor_2d(c, GGML_TYPE_I32, experts, x->ne[2]);
  return ggml_mul_mat_id(c, w, x, ggml_view_2d(c, order, 2, x->ne[2], order->nb[1], 0));
}

Build routed(std::int64_t slots, std::int64_t tokens) {
  return [=](ggml_context* c, ggml_tensor* w) {
    return route(c, w, ggml_new_tensor_3d(c, GGML_TYPE_F32, k, slots, tokens));
  };
}

/// All that ggml can decode, but for the one type that bitmill lacks.
std::vector<ggml_type> weight_types() {
  std::vector<ggml_type> types{GGML_TYPE_F32};
  for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
    const auto type = static_cast<ggml_type>(id);
    if (ggml_get_type_traits(type)->to_float && type != GGML_TYPE_F8_E4M3) types.push_back(type);
  }
  return types;
}

TEST_F(Plugin, MultipliesEveryType) {
  for (const ggml_type type : weight_types()) {
    for (const std::int64_t tokens : {1, 5, 40})
      expect_product(type, {k, 53, 1, 1}, times({k, tokens, 1, 1}));
  }
  for (const ggml_type x : {GGML_TYPE_F16, GGML_TYPE_BF16}) {
    for (const ggml_type w : {x, GGML_TYPE_F32})
      expect_product(w, {k, 53, 1, 1}, times({k, 5, 1, 1}, x));
  }
}

void expect_left_to_ggml(ggml_type type, const Shape& shape, const Build& build) {
  const std::uint64_t before = products();
  const Floats expected = compute(Weights(type, shape, Home::ggml), build);
  for (const Home home : {Home::in_place, Home::packed})
    EXPECT_EQ(compute(Weights(type, shape, home), build), expected);
  EXPECT_EQ(products(), before);
}

TEST_F(Plugin, LeavesTypesThatItLacksToGgml) {
  expect_left_to_ggml(GGML_TYPE_F8_E4M3, {k, 53, 1, 1}, times({k, 5, 1, 1}));
}

TEST_F(Plugin, LeavesHadamardTransformsToGgml) {
  expect_left_to_ggml(GGML_TYPE_F32, {64, 64, 1, 1}, [](ggml_context* c, ggml_tensor* w) {
    ggml_tensor* const node = times({64, 5, 1, 1})(c, w);
    ggml_mul_mat_set_hint(node, GGML_HINT_SRC0_IS_HADAMARD);
    return node;
  });
}

TEST_F(Plugin, RepeatsWeightsOverBatches) {
  expect_product(GGML_TYPE_Q4_K, {k, 48, 1, 1}, times({k, 3, 4, 3}));
  expect_product(GGML_TYPE_Q4_K, {k, 48, 3, 2}, times({k, 3, 6, 4}));
  expect_product(GGML_TYPE_Q8_0, {k, 32, 5, 1}, times({k, 1, 5, 1}));
  expect_product(GGML_TYPE_Q8_0, {k, 24, 3, 2}, times({k, 3, 3, 2}));  // not in whole bundles
}

TEST_F(Plugin, TakesPermutedAndStridedActivations) {
  for (const std::int64_t heads : {1, 3}) {
    expect_product(GGML_TYPE_Q6_K, {k, 32, heads, 1}, [](ggml_context* c, ggml_tensor* w) {
      ggml_tensor* const x = ggml_new_tensor_3d(c, GGML_TYPE_F32, k + 8, 9, 4);
      ggml_tensor* const part = ggml_view_3d(c, x, k, 9, 4, x->nb[1], x->nb[2], 12);
      return ggml_mul_mat(c, w, ggml_permute(c, part, 0, 2, 1, 3));
    });
  }
}

TEST_F(Plugin, TakesViewsOfWeights) {
  struct View {
    std::size_t first_row, row_step, first_block;
    std::int64_t rows, cols;
  };
  // Whole bundles, the ragged end, half of K, a start within a bundle, and every other row.
  for (const View view : {View{16, 1, 0, 32, k}, View{48, 1, 0, 22, k}, View{0, 1, 1, 70, 256},
                          View{5, 1, 0, 40, k}, View{1, 2, 1, 30, 256}}) {
    expect_product(GGML_TYPE_Q5_K, {k, 70, 1, 1}, [=](ggml_context* c, ggml_tensor* w) {
      const std::size_t offset = view.first_row * w->nb[1] + view.first_block * w->nb[0];
      return times({view.cols, 3, 1, 1})(
          c, ggml_view_2d(c, w, view.cols, view.rows, view.row_step * w->nb[1], offset));
    });
  }
  for (const std::int64_t rows : {16, 24}) {
    expect_product(GGML_TYPE_Q4_0, {k, 48, 1, 1}, [=](ggml_context* c, ggml_tensor* w) {
      return times({k, 2, 48 / rows, 1})(c, ggml_reshape_3d(c, w, k, rows, 48 / rows));
    });
  }
}

TEST_F(Plugin, RoutesTokensToExperts) {
  for (const ggml_type type : {GGML_TYPE_Q4_K, GGML_TYPE_MXFP4, GGML_TYPE_IQ2_XS, GGML_TYPE_F16}) {
    for (const std::int64_t tokens : {1, 70}) {
      expect_product(type, {k, 48, experts, 1}, routed(1, tokens));
      expect_product(type, {k, 48, experts, 1}, routed(2, tokens));
    }
  }
  expect_product(GGML_TYPE_Q8_0, {k, 32, experts, 1}, [](ggml_context* c, ggml_tensor* w) {
    return route(c, w, ggml_permute(c, ggml_new_tensor_3d(c, GGML_TYPE_F32, k, 7, 2), 0, 2, 1, 3));
  });
}

TEST_F(Plugin, TakesExpertsOfAnyHeight) {
  for (const ggml_type type : {GGML_TYPE_Q8_0, GGML_TYPE_Q4_K, GGML_TYPE_IQ2_XS}) {
    for (const std::int64_t rows : {3, 24, 37}) {
      for (const std::int64_t tokens : {1, 70})
        expect_product(type, {k, rows, experts, 1}, routed(2, tokens));
    }
    expect_product(type, {k, 24 * experts, 1, 1}, [](ggml_context* c, ggml_tensor* w) {
      return routed(1, 7)(c, ggml_reshape_3d(c, w, k, 24, experts));
    });
  }
}

TEST_F(Plugin, ZeroesTheSlotsThatAnIdSkips) {
  for (const ggml_type type : {GGML_TYPE_Q4_K, GGML_TYPE_F16}) {
    for (const std::int64_t slots : {1, 2}) {
      const Shape shape{k, 24, experts, 1};
      const Build build = [=](ggml_context* c, ggml_tensor* w) {
        ggml_tensor* const node = routed(slots, 30)(c, w);
        ggml_set_name(node->src[2]->view_src, ids_with_skips.data());
        return node;
      };
      expect_product(type, shape, build);
      const Floats expected = compute(Weights(type, shape, Home::ggml), build);
      const Floats actual = compute(Weights(type, shape), build);
      EXPECT_GE(std::count(expected.begin(), expected.end(), 0.0F), shape[1]);
      EXPECT_TRUE(std::equal(actual.begin(), actual.end(), expected.begin(),
                             [](float a, float b) { return (a == 0) == (b == 0); }));
    }
  }
}

TEST_F(Plugin, LooksUpTiedEmbeddings) {
  const Build build = [](ggml_context* c, ggml_tensor* w) {
    return ggml_get_rows(c, w, ggml_new_tensor_1d(c, GGML_TYPE_I32, 7));
  };
  EXPECT_EQ(compute(Weights(GGML_TYPE_Q8_0, {k, 20, 1, 1}), build),
            compute(Weights(GGML_TYPE_Q8_0, {k, 20, 1, 1}, Home::ggml), build));
}

/// The same node on the weights as floats, which rounds nothing.
Build dequantized(const Build& build) {
  return [=](ggml_context* c, ggml_tensor* w) {
    ggml_tensor* const rows = ggml_arange(c, 0, static_cast<float>(w->ne[1]), 1);
    return build(c, ggml_get_rows(c, w, ggml_cast(c, rows, GGML_TYPE_I32)));
  };
}

TEST_F(Plugin, KeepsOutliersWhateverTheWeightsAreCalled) {
  const Build spiky = [](ggml_context* c, ggml_tensor* w) {
    ggml_tensor* const x = ggml_new_tensor_2d(c, GGML_TYPE_F32, k, 20);
    return ggml_mul_mat(c, w, ggml_exp(c, ggml_scale(c, x, 3)));
  };
  for (const Home home : {Home::packed, Home::in_place}) {
    const Weights unnamed(GGML_TYPE_Q4_K, {k, 48, 1, 1}, home);
    const Floats product = compute(unnamed, spiky);
    EXPECT_LT(relative_error(product, compute(unnamed, dequantized(spiky))), 2e-3);
    for (const char* name : {"blk.0.attn_q.weight", "blk.1.attn_qkv.weight", "output.weight"}) {
      const Weights named(GGML_TYPE_Q4_K, {k, 48, 1, 1}, home);
      ggml_set_name(named.tensor, name);
      EXPECT_EQ(compute(named, spiky), product) << name;
    }
  }
}

TEST_F(Plugin, LeavesXUnroundedWhereTheGraphAsks) {
  for (const Home home : {Home::packed, Home::in_place}) {
    const Weights w(GGML_TYPE_Q6_K, {k, 48, 1, 1}, home);
    const auto at_least = [](ggml_prec precision) -> Build {
      return [=](ggml_context* c, ggml_tensor* weights) {
        ggml_tensor* y = ggml_mul_mat(c, weights, ggml_new_tensor_2d(c, GGML_TYPE_F32, k, 3));
        EXPECT_TRUE(ggml_prec_set_src(y, precision, 1));
        return y;
      };
    };
    const Floats exact = compute(w, dequantized(at_least(GGML_PREC_F32)));
    EXPECT_LT(relative_error(compute(w, at_least(GGML_PREC_F16)), exact), 1e-5);
    EXPECT_GT(relative_error(compute(w, at_least(GGML_PREC_Q8)), exact), 1e-3);
  }
}

TEST_F(Plugin, WritesAndReadsAnyRange) {
  for (const ggml_type type : weight_types()) {
    SCOPED_TRACE(ggml_type_name(type));
    const Weights w(type, {k, 37, 1, 1});
    EXPECT_EQ(w.read(), w.bytes);

    Bytes other = random_blocks(*w.tensor, 3);
    for (std::size_t at = 0, size = 1; at < other.size(); at += size, size = 3 * size + 1)
      ggml_backend_tensor_set(w.tensor, &other[at], at, std::min(size, other.size() - at));
    ggml_backend_tensor_memset(w.tensor, 7, 100, 900);
    std::fill_n(&other[100], 900, 7);
    EXPECT_EQ(w.read(), other);

    ggml_tensor* const row = ggml_view_1d(w.context.get(), w.tensor, k, 17 * w.tensor->nb[1]);
    Bytes part(40);
    ggml_backend_tensor_get(row, part.data(), 3, part.size());
    EXPECT_TRUE(std::equal(part.begin(), part.end(), &other[row->view_offs + 3]));
  }
}

TEST_F(Plugin, ExpandsCodebooksOnlyWhenAsked) {
  const Weights w(GGML_TYPE_IQ2_XS, {k, 37, 1, 1});
  EXPECT_EQ(ggml_backend_buffer_get_alloc_size(w.buffer.get(), w.tensor) > w.bytes.size(),
            expands());
  const Floats whole = compute(w, times({k, 2, 1, 1}));
  ggml_backend_buffer_clear(w.buffer.get(), 0);
  for (std::size_t at = 0; at < w.bytes.size(); at += w.tensor->nb[1])
    ggml_backend_tensor_set(w.tensor, &w.bytes[at], at, w.tensor->nb[1]);
  EXPECT_EQ(compute(w, times({k, 2, 1, 1})), whole);
  EXPECT_EQ(w.read(), w.bytes);
}

/// As llama.cpp asks before it loads a model.
TEST_F(Plugin, OffersAHomeOnlyToWeightsThatItPacks) {
  const auto accepts = [](ggml_type type, const Shape& shape, const Build& build) {
    const ggml_context_ptr context = make_context();
    const ggml_backend_buffer_ptr empty(ggml_backend_buft_alloc_buffer(packing_type(), 0));
    ggml_tensor* const w = ggml_new_tensor(context.get(), type, 4, shape.data());
    w->buffer = empty.get();
    return ggml_backend_dev_supports_op(cpu(), build(context.get(), w));
  };
  EXPECT_TRUE(accepts(GGML_TYPE_Q4_K, {k, 50, 1, 1}, times({k, 512, 1, 1})));
  EXPECT_TRUE(accepts(GGML_TYPE_Q4_K, {k, 32, experts, 1}, routed(2, 512)));
  EXPECT_TRUE(accepts(GGML_TYPE_Q4_K, {k, 24, experts, 1}, routed(2, 512)));
  EXPECT_TRUE(accepts(GGML_TYPE_Q4_K, {k, 32, 3, 1}, times({k, 512, 3, 1})));
  EXPECT_FALSE(accepts(GGML_TYPE_Q4_K, {k, 24, 3, 1}, times({k, 512, 3, 1})));
  EXPECT_FALSE(accepts(GGML_TYPE_F8_E4M3, {k, 32, 1, 1}, times({k, 512, 1, 1})));
  EXPECT_FALSE(accepts(GGML_TYPE_F16, {k, 32, 1, 1}, times({k, 512, 1, 1})));
  EXPECT_FALSE(accepts(GGML_TYPE_I8, {k, 32, 1, 1}, times({k, 512, 1, 1})));
  EXPECT_FALSE(accepts(GGML_TYPE_Q4_K, {k, 32, 1, 1}, [](ggml_context* c, ggml_tensor* w) {
    return ggml_get_rows(c, w, ggml_new_tensor_1d(c, GGML_TYPE_I32, 512));
  }));
}

TEST_F(Plugin, HandsOtherOperationsBackWithPlainWeights) {
  const Build cast = [](ggml_context* c, ggml_tensor* w) {
    return ggml_cast(c, ggml_view_2d(c, w, k, 20, w->nb[1], 3 * w->nb[1]), GGML_TYPE_F32);
  };
  for (const ggml_type type : {GGML_TYPE_Q8_0, GGML_TYPE_IQ2_XS})
    expect_left_to_ggml(type, {k, 37, 1, 1}, cast);

  const Build overwrite = [](ggml_context* c, ggml_tensor* w) {
    return ggml_cast(c, ggml_cpy(c, ggml_new_tensor_2d(c, GGML_TYPE_F32, k, 37), w), GGML_TYPE_F32);
  };
  expect_left_to_ggml(GGML_TYPE_Q8_0, {k, 37, 1, 1}, overwrite);
}

}  // namespace
}  // namespace plugin_tests
