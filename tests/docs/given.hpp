// What each page's examples use without defining it. Nothing is linked, so declarations suffice.
#pragma once

#include <bitmill/attention.hpp>
#include <bitmill/checkpoint.hpp>
#include <bitmill/cuda.hpp>
#include <bitmill/eigen.hpp>
#include <bitmill/gguf.hpp>
#include <cmath>
#include <vector>

#include "bitmill/bitmill.hpp"

namespace api_md {
using namespace bitmill;
extern Context context;
extern const WeightsView w;
extern const MatrixView<const float> x;
extern const MatrixView<float> y;
extern const Half* halves;
extern const std::size_t batch, seq, n, k;
}  // namespace api_md

namespace attention_md {
using namespace bitmill;
extern Context context;
extern const MatrixView<float> q, k, v, y;
extern const std::span<std::byte> keys, values;
extern const std::size_t cache_heads, width;
extern std::size_t length;
extern const Attention attention;
extern const unsigned i, n;

void barrier();
}  // namespace attention_md

namespace rounding_md {
using namespace api_md;
}  // namespace rounding_md

namespace checkpoints_md {
using namespace bitmill;
extern Context context;
extern const Checkpoint model;
}  // namespace checkpoints_md

namespace cuda_md {
using namespace bitmill;
extern const WeightsView view;
extern cuda::Stream stream;
extern const std::span<std::byte> workspace;
extern const float* x;
extern float* y;
extern const std::size_t m, n, k, tokens, slots, max_tokens;
extern const cuda::Execution on;
extern const cuda::Weights embedding, wq, wk, wv, wo, gate, up, down;
extern const MatrixView<Bfloat16> residual, normed, queries, keys, values, mixed, hidden;
extern const MatrixView<const float> router_weights;
extern const std::span<const std::int32_t> ids;
}  // namespace cuda_md

namespace eigen_md {
extern bitmill::Context context;
extern const bitmill::WeightsView w;
extern Eigen::MatrixXf x, y;
extern const Eigen::Index tokens, n, k;
}  // namespace eigen_md

namespace engine_md {
using namespace bitmill;
extern Context context;
extern const GgufFile file;
extern const WeightsView embedding, w;
extern const PackedWeights wq, wk, wv, wo, gate, up, down;
extern const MatrixView<float> x, normed, q, k, v, mixed, hidden, outputs, out;
extern const std::span<const std::int32_t> ids;
extern const std::span<const Projection> projections;
extern const MatmulOptions options;
extern const std::size_t tokens, slots;
extern const CacheView keys, values;
extern const unsigned i, n;

void rms_norm(MatrixView<float> in, MatrixView<float> result);
void rotate(MatrixView<float> heads);
void normalize_row(std::size_t row);
void barrier();
}  // namespace engine_md

namespace epilogues_md {
using namespace bitmill;
extern Context context;
extern const PackedWeights gate, up, gate_up, down;
extern const std::vector<float> gate_bias, up_bias, gate_up_bias, down_bias, router_weights;
extern const MatrixView<float> x, normed, hidden;
extern const Routing routing;
extern const std::size_t tokens, slots;
}  // namespace epilogues_md

namespace install_md {
using namespace api_md;
}  // namespace install_md

namespace quantizing_md {
extern const float* weights;
extern const std::vector<float> mean_squares;
extern const std::size_t n, k;
}  // namespace quantizing_md

namespace ternary_md {
using namespace bitmill;
extern Context context;
extern const float* floats;
extern const MatrixView<const float> x;
extern const MatrixView<float> y;
extern const std::size_t n, k;
}  // namespace ternary_md
