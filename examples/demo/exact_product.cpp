#include "exact_product.hpp"

#include <Eigen/Core>
#include <bitmill/formats/dequantize.hpp>

namespace demo {

bitmill::Result<std::vector<double>> exact_product(bitmill::MatrixView<const float> x,
                                                   const bitmill::WeightsView& w) {
  const auto length = bitmill::row_bytes(w.format, w.cols);
  if (!length.ok()) return length.status();
  const auto k = static_cast<Eigen::Index>(w.cols);

  // A row at a time: a whole matrix of floats may not fit in memory.
  std::vector<double> y(x.rows * w.rows);
  Eigen::VectorXf weights(k);
  for (std::size_t n = 0; n < w.rows; ++n) {
    bitmill::WeightsView row = w;
    row.bytes = w.bytes.subspan(n * (w.row_stride != 0 ? w.row_stride : *length));
    row.rows = 1;
    if (auto status = bitmill::dequantize(row, {weights.data(), 1, w.cols}); !status.ok())
      return status;
    for (std::size_t m = 0; m < x.rows; ++m) {
      const Eigen::Map<const Eigen::VectorXf> token(x.data + m * x.stride, k);
      y[m * w.rows + n] = token.cast<double>().dot(weights.cast<double>());
    }
  }
  return y;
}

}  // namespace demo
