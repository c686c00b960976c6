// Ternarizes a layer in several ways, and shows what each costs in error and gains in speed.

#include <algorithm>
#include <bitmill/bitmill.hpp>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>
#include <utility>
#include <vector>

namespace {

constexpr std::size_t m = 64, n = 2048, k = 1024;

std::vector<float> gaussian(std::size_t count) {
  std::mt19937 random(static_cast<unsigned>(count));
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  std::generate(values.begin(), values.end(), [&] { return normal(random); });
  return values;
}

bitmill::Status show(bitmill::Context& context, const char* title,
                     bitmill::Calibration calibration) {
  static const std::vector<float> layer = gaussian(n * k);
  static const std::vector<float> x = gaussian(m * k);
  const auto w =
      bitmill::TernaryWeights::quantize({layer.data(), n, k}, {.calibration = calibration});
  if (!w.ok()) return w.status();

  std::vector<float> y(m * n);
  double seconds = INFINITY;
  for (int round = 0; round < 10; ++round) {
    const auto start = std::chrono::steady_clock::now();
    bitmill::Status status = bitmill::matmul(context, {x.data(), m, k}, *w, {y.data(), m, n});
    if (!status.ok()) return status;
    seconds = std::min(
        seconds, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::printf("%-16s %5.1f%% %6.2f %7.0f  %s\n", title, 100 * w->sparsity(), w->relative_error(),
              2e-9 * m * n * k / seconds, bitmill::which_kernel(context, m, *w)->name().c_str());
  return {};
}

}  // namespace

int main() {
  using bitmill::Calibration;
  auto context = bitmill::Context::create({.threads = 0});
  bitmill::Status status = context.status();
  std::puts("calibration       zeros  error   GOP/s  kernel");
  for (const auto& [title, calibration] : {std::pair{"bitnet", Calibration::bitnet()},
                                           {"abs_mean", Calibration::abs_mean()},
                                           {"mean_std(1)", Calibration::mean_std(1)},
                                           {"percentile(95)", Calibration::percentile(95)},
                                           {"abs_max", Calibration::abs_max()}}) {
    if (status.ok()) status = show(*context, title, calibration);
  }
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
}
