#include "transform.hpp"

#include <algorithm>
#include <cmath>

#include "kernel.hpp"

namespace bitmill::detail::cu {
namespace {

constexpr unsigned transform_threads = 256;

struct TransformArgs {
  Output x;  ///< Only read, a value at a time.
  const std::int32_t* columns;
  unsigned run;    ///< Of the Hadamard transform, or 1.
  unsigned piece;  ///< The columns of a thread block, which are whole runs.
  float scale;
  float* to;
};

/// The grid's x counts the rows of X, and its y their pieces.
__global__ void __launch_bounds__(transform_threads) transform_kernel(const TransformArgs args) {
  take_turn();
  auto* const values = reinterpret_cast<float*>(ptx::shared());
  const std::size_t row = ptx::block_x(), first = std::size_t{ptx::block_y()} * args.piece;
  const std::size_t cols = args.x.cols;
  const auto count = static_cast<unsigned>(cols - first < args.piece ? cols - first : args.piece);
  for (unsigned i = ptx::thread(); i < count; i += transform_threads) {
    const int from = args.columns != nullptr ? ptx::load<int>(args.columns + first + i)
                                             : static_cast<int>(first + i);
    const float value = args.x.load(row, static_cast<unsigned>(from < 0 ? ~from : from));
    ptx::store(values + i, from < 0 ? -value : value);
  }
  ptx::barrier();
  for (unsigned half = 1; half < args.run; half *= 2) {
    for (unsigned i = ptx::thread(); i < count / 2; i += transform_threads) {
      float* const low = values + i + (i & ~(half - 1));
      const float a = ptx::load<float>(low), b = ptx::load<float>(low + half);
      ptx::store(low, a + b);
      ptx::store(low + half, a - b);
    }
    ptx::barrier();
  }
  for (unsigned i = ptx::thread(); i < count; i += transform_threads) {
    ptx::store(args.to + row * transformed_pitch(cols) + first + i,
               ptx::load<float>(values + i) * args.scale);
  }
}

}  // namespace

Status transform_input(const Queue& queue, const InputTransform& transform, const Input& x,
                       float* to) {
  const auto length = static_cast<unsigned>(std::max<std::size_t>(transform.hadamard, 1));
  const unsigned piece = std::max(length, 2 * transform_threads);
  const gpu::Grid grid{static_cast<unsigned>(x.rows),
                       static_cast<unsigned>(ceil_div(x.cols, piece))};
  const Output source{const_cast<std::byte*>(x.data), x.rows, x.cols, x.stride, x.element};
  return queue.launch(transform_kernel, {grid, transform_threads, piece * sizeof(float)},
                      TransformArgs{source, transform.columns.data(), length, piece,
                                    1 / std::sqrt(static_cast<float>(length)), to});
}

void load_transform(KernelLoader& loader) { loader.load(transform_kernel); }

}  // namespace bitmill::detail::cu
