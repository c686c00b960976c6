// Up to four rows of X. Reading W is all the cost, so it goes straight to registers.
#include "dense/launches.hpp"

namespace bitmill::detail::cu::dense {
namespace {

using Shape = DenseStreaming;

template <gpu::Element W>
BITMILL_DEVICE RawValues fetch_weights(const std::byte* from) {
  using Chunk = Vec<u32, 4>;
  if constexpr (W != gpu::Element::f32) return {ptx::load_streaming<Chunk>(from), {}};
  // Both halves lie in one sector, which L1 should keep for the second.
  return {ptx::load_constant<Chunk>(from), ptx::load_constant<Chunk>(from + 16)};
}

template <gpu::Element W, unsigned Tokens>
__global__ void __launch_bounds__(Shape::warps * 32, 4)
    streaming_kernel(Input x, Input w, Destination<float> to) {
  take_turn();
  const std::size_t first_row = std::size_t{ptx::block_x()} * Shape::rows;
  const std::byte* rows[Shape::rows];
  BITMILL_DEVICE_UNROLL
  for (unsigned r = 0; r < Shape::rows; ++r)  // past the last row, sums are made but dropped
    rows[r] = w.data + (first_row + r < w.rows ? first_row + r : first_row) * w.stride;

  const auto cols = static_cast<unsigned>(w.cols);
  const SplitRange steps((cols + Shape::step - 1) / Shape::step);
  const unsigned stop = (steps.first + steps.count) * Shape::step;
  const unsigned end = stop < cols ? stop : cols;
  float sums[Tokens][Shape::rows] = {};
  BITMILL_DEVICE_NO_UNROLL
  for (unsigned col = steps.first * Shape::step + ptx::thread() * 8; col < end;
       col += Shape::step) {
    RawValues weights[Shape::rows];
    RawValues tokens[Tokens];
    BITMILL_DEVICE_UNROLL
    for (unsigned r = 0; r < Shape::rows; ++r)
      weights[r] = fetch_weights<W>(rows[r] + col * size_of(W));
    BITMILL_DEVICE_UNROLL
    for (unsigned t = 0; t < Tokens; ++t) tokens[t] = x.fetch8(t, col);

    BITMILL_DEVICE_UNROLL
    for (unsigned t = 0; t < Tokens; ++t) {
      const Vec<float, 8> values = tokens[t].widen(x.element);
      BITMILL_DEVICE_UNROLL
      for (unsigned r = 0; r < Shape::rows; ++r) {
        const Vec<float, 8> row = weights[r].widen(W);
        BITMILL_DEVICE_UNROLL
        for (unsigned i = 0; i < 8; ++i) sums[t][r] = ptx::fma(values[i], row[i], sums[t][r]);
      }
    }
  }

  // Each sum has a slot for each warp, and then a thread that adds the slots.
  using Slots = Vec<float, Shape::warps>;
  float* const slots = reinterpret_cast<float*>(ptx::shared());
  BITMILL_DEVICE_UNROLL
  for (unsigned i = 0; i < Tokens * Shape::rows; ++i) {
    const float sum = warp_sum(sums[i / Shape::rows][i % Shape::rows]);
    if (ptx::lane() == 0) ptx::store(slots + i * Shape::warps + ptx::warp(), sum);
  }
  ptx::barrier();
  if (const unsigned i = ptx::thread(); i < Tokens * Shape::rows) {
    const auto parts = ptx::load<Slots>(slots + i * Shape::warps);
    to.store(i / Shape::rows, first_row + i % Shape::rows,
             (parts[0] + parts[1]) + (parts[2] + parts[3]));
  }
}

}  // namespace

Status launch_streaming(const Product& product, const Input& w, const Destination<float>& to) {
  return visit_element(w.element, [&](auto element) {
    constexpr gpu::Element type = decltype(element)::value;
    const unsigned tokens = product.plan.tile.tile_m;
    const auto kernel = tokens == 1   ? streaming_kernel<type, 1>
                        : tokens == 2 ? streaming_kernel<type, 2>
                                      : streaming_kernel<type, Shape::max_tokens>;
    return product.queue.launch(kernel, product.plan, product.x, w, to);
  });
}

void load_streaming(KernelLoader& loader, gpu::Element type) {
  visit_element(type, [&](auto element) {
    constexpr gpu::Element w = decltype(element)::value;
    loader.load(streaming_kernel<w, 1>, streaming_kernel<w, 2>,
                streaming_kernel<w, Shape::max_tokens>);
  });
}

}  // namespace bitmill::detail::cu::dense
