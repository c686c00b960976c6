#include "exact_product.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <bitmill/formats/dequantize.hpp>

namespace demo {

bitmill::Result<std::vector<double>> exact_product(bitmill::MatrixView<const float> x,
                                                   const bitmill::WeightsView& w) {
  // A few rows at a time: a whole matrix of floats may not fit in memory. Any 128 rows fill whole
  // blocks, even in I2_S, whose rows may end within one.
  constexpr std::size_t most_rows = 128;
  const bitmill::FormatInfo info = *bitmill::format_info(w.format);
  const auto bytes_of = [&](std::size_t rows) {
    return rows * w.cols / info.block_weights * info.block_bytes;
  };
  const auto k = static_cast<Eigen::Index>(w.cols);

  std::vector<double> y(x.rows * w.rows);
  std::vector<float> weights((std::min)(most_rows, w.rows) * w.cols);
  for (std::size_t first = 0; first < w.rows; first += most_rows) {
    bitmill::WeightsView part = w;
    part.rows = (std::min)(most_rows, w.rows - first);
    part.bytes = w.bytes.subspan(bytes_of(first), bytes_of(part.rows));
    if (auto status = bitmill::dequantize(part, {weights.data(), part.rows, w.cols}); !status.ok())
      return status;
    for (std::size_t n = 0; n < part.rows; ++n) {
      const Eigen::Map<const Eigen::VectorXf> row(weights.data() + n * w.cols, k);
      for (std::size_t m = 0; m < x.rows; ++m) {
        const Eigen::Map<const Eigen::VectorXf> token(x.data + m * x.stride, k);
        y[m * w.rows + first + n] = token.cast<double>().dot(row.cast<double>());
      }
    }
  }
  return y;
}

}  // namespace demo
