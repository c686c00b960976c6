#include "trial.hpp"

#include <algorithm>
#include <bitmill/bitmill.hpp>
#include <chrono>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "exact_product.hpp"

namespace demo {
namespace {

using namespace bitmill;

Result<double> best_seconds(Context& context, MatrixView<const float> x, const WeightsView& w,
                            MatrixView<float> y) {
  using Clock = std::chrono::steady_clock;
  double best = std::numeric_limits<double>::max();
  double spent = 0;
  for (int runs = 0; runs < 2 || (runs < 100 && spent < 0.02); ++runs) {
    const auto start = Clock::now();
    if (Status status = matmul(context, x, w, y); !status.ok()) return status;
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best;
}

}  // namespace

Result<Trial> try_tensor(Context& context, const Matrix& tensor, std::size_t tokens) {
  const auto first = tensor.weights(0);
  if (!first.ok()) return first.status();
  // It takes no room in the file, so nothing bounds its other dimensions.
  if (first->bytes.empty()) return Status(StatusCode::unsupported, "it has no weights");
  const auto kernel = which_kernel(context, tokens, *first);
  if (!kernel.ok()) return kernel.status();

  std::vector<float> input(tokens * tensor.cols);
  std::vector<float> output(tokens * tensor.rows);
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (float& value : input) value = normal(random);
  const MatrixView<const float> x{input.data(), tokens, tensor.cols};

  Trial trial{first->format, kernel->name()};
  double difference = 0;
  double size = 0;
  for (std::size_t expert = 0; expert < tensor.experts; ++expert) {
    const auto w = tensor.weights(expert);
    if (!w.ok()) return w.status();
    const auto seconds = best_seconds(context, x, *w, {output.data(), tokens, tensor.rows});
    if (!seconds.ok()) return seconds.status();
    const auto exact = exact_product(x, *w);
    if (!exact.ok()) return exact.status();

    trial.seconds += *seconds;
    for (std::size_t i = 0; i < output.size(); ++i) {
      difference += std::pow(output[i] - (*exact)[i], 2);
      size += std::pow((*exact)[i], 2);
    }
  }
  trial.error = difference == 0 ? 0 : std::sqrt(difference / size);
  return trial;
}

}  // namespace demo
