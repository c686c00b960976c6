#include "split_k.hpp"

#include <algorithm>

namespace bitmill::detail::cu {
namespace {

constexpr unsigned reduce_threads = 128;

/// The grid's x covers a row, and its y strides over the rows.
template <class Sum>
__global__ void __launch_bounds__(reduce_threads)
    reduce_kernel(const Sum* partials, unsigned splits, Epilogue epilogue) {
  const std::size_t rows = epilogue.y.rows;
  const std::size_t cols = epilogue.y.cols;
  const std::size_t col = std::size_t{ptx::block_x()} * reduce_threads + ptx::thread();
  if (col >= cols) return;
  BITMILL_DEVICE_NO_UNROLL
  for (std::size_t row = ptx::block_y(); row < rows; row += ptx::blocks_y()) {
    const Sum* part = partials + row * cols + col;
    Sum sum = 0;
    for (unsigned split = 0; split < splits; ++split, part += rows * cols)
      sum += ptx::load_constant<Sum>(part);
    epilogue.store(row, col, sum);
  }
}

}  // namespace

template <class Sum>
Status reduce_splits(const Queue& queue, const Sum* partials, unsigned splits,
                     const Epilogue& epilogue) {
  const gpu::Grid grid{static_cast<unsigned>(ceil_div(epilogue.y.cols, reduce_threads)),
                       static_cast<unsigned>(std::min(epilogue.y.rows, gpu::Grid::max_yz))};
  return queue.launch(reduce_kernel<Sum>, {grid, reduce_threads}, partials, splits, epilogue);
}

template Status reduce_splits(const Queue&, const float*, unsigned, const Epilogue&);
template Status reduce_splits(const Queue&, const int*, unsigned, const Epilogue&);

}  // namespace bitmill::detail::cu
