#include "cuda/engine/layers.hpp"

#include <algorithm>
#include <bitmill/formats/dequantize.hpp>
#include <cmath>
#include <deque>
#include <random>

namespace bitmill::support::engine {
namespace {

double activated(Nonlinearity f, double x, double clamp) {
  switch (f) {
    case Nonlinearity::automatic:
    case Nonlinearity::none: return x;
    case Nonlinearity::silu: return x / (1 + std::exp(-x));
    case Nonlinearity::gelu: return x * std::erfc(-x / std::sqrt(2.0)) / 2;
    case Nonlinearity::gelu_tanh:
      return x * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x))) / 2;
    case Nonlinearity::relu: return std::max(x, 0.0);
    case Nonlinearity::relu_squared: return std::max(x, 0.0) * x;
    case Nonlinearity::clamped_silu: break;
  }
  return std::min(x, clamp) / (1 + std::exp(-1.702 * std::min(x, clamp)));
}

/// Floats on both sides. An empty one stands for a term that is left out.
struct Values {
  Values(std::size_t count, unsigned seed)
      : host(random_floats(count, seed)), device(std::as_bytes(std::span(host))) {}

  std::span<const float> span() const { return {device.floats(), host.size()}; }
  double at(std::size_t index, double otherwise) const {
    return host.empty() ? otherwise : host[index];
  }

  std::vector<float> host;
  DeviceBytes device;
};

/// A value, and the size of what went into it.
struct Expected {
  double value = 0;
  double size = 0;
};

class Prepared {
 public:
  Prepared(const Trial& trial, const Recipe& recipe)
      : trial_(trial),
        recipe_(recipe),
        holds_both_(recipe.gate_rows != GateRows::none),
        rows_(recipe.w->w.rows() / std::max<std::size_t>(trial.experts, 1)),
        n_(holds_both_ ? rows_ / 2 : rows_),
        m_(trial.experts == 0 ? trial.m : trial.ids.size() / (recipe.summed ? trial.slots : 1)),
        bias_(terms(true) / (holds_both_ ? 2 : 1), 3),
        row_scales_(terms(true), 4),
        gate_bias_(terms(recipe.gate || holds_both_), 5),
        up_bias_(terms(recipe.gate), 6),
        gate_scales_(terms(recipe.gate), 7),
        weights_(recipe.summed ? trial.ids.size() : 0, 8),
        old_(recipe.accumulate ? rounded_to(recipe.y, random_floats(m_ * n_, 9))
                               : std::vector<float>()),
        y_(m_, n_, recipe.y, trial.misalign, old_) {}

  cuda::Projection projection() const {
    cuda::Projection p{.w = recipe_.w->w,
                       .y = y_.any<AnyOutput>(),
                       .scale = scale(),
                       .bias = bias_.span(),
                       .accumulate = recipe_.accumulate,
                       .nonlinearity = recipe_.nonlinearity,
                       .clamp = clamp,
                       .gate_rows = recipe_.gate_rows,
                       .gate_bias = gate_bias_.span(),
                       .up_bias = up_bias_.span(),
                       .row_scales = row_scales_.span(),
                       .gate_scales = gate_scales_.span()};
    if (recipe_.gate) p.gate = recipe_.gate->w;
    if (recipe_.summed) p.expert_weights = {weights_.device.floats(), m_, trial_.slots};
    return p;
  }

  std::vector<float> read() const { return y_.read(); }

  testing::AssertionResult is_right(const std::vector<float>& x) const {
    const std::vector<float> y = read();
    const double rounding = recipe_.y == gpu::Element::bf16 ? 0x1p-8 : 0x1p-11;
    for (std::size_t at = 0; at < y.size(); ++at) {
      const auto [value, size] = expected(x, at / n_, at % n_);
      if (std::isnan(value) ? std::isnan(y[at])
                            : std::abs(y[at] - value) <= 0x1p-8 * size + rounding * std::abs(value))
        continue;
      return testing::AssertionFailure()
             << "Y[" << at / n_ << "][" << at % n_ << "] is " << y[at] << ", not " << value;
    }
    return testing::AssertionSuccess();
  }

 private:
  static constexpr float clamp = 0.75F;

  std::size_t terms(bool allowed) const {
    return recipe_.terms && allowed ? recipe_.w->w.rows() : 0;
  }
  float scale() const { return recipe_.terms ? -1.5F : 1.0F; }

  Expected expected(const std::vector<float>& x, std::size_t row, std::size_t col) const {
    Expected total{old_.empty() ? 0 : old_[row * n_ + col]};
    const std::size_t visits = recipe_.summed ? trial_.slots : 1;
    for (std::size_t visit = row * visits; visit < (row + 1) * visits; ++visit) {
      const std::int32_t id = trial_.experts == 0 ? 0 : trial_.ids[visit];
      if (id == Routing::skip) continue;
      if (id != 0 && static_cast<std::size_t>(id) >= trial_.experts) return {NAN};
      const std::size_t token =
          trial_.experts == 0 || trial_.m == trial_.ids.size() ? visit : visit / trial_.slots;
      const Expected one =
          of_expert(x.data() + token * recipe_.w->w.cols(), static_cast<std::size_t>(id), col);
      total.value += one.value * weights_.at(visit, 1);
      total.size += one.size * std::abs(weights_.at(visit, 1));
    }
    return total;
  }

  Expected of_expert(const float* x, std::size_t expert, std::size_t col) const {
    const auto side = [&](const Layer& layer, std::size_t row, const Values& scales,
                          const Values& bias) {
      double sum = 0;
      for (std::size_t i = 0, k = layer.w.cols(); i < k; ++i)
        sum += double{x[i]} * layer.values[row * k + i];
      return sum * scales.at(row, 1) + bias.at(row, 0);
    };
    const bool even = recipe_.gate_rows == GateRows::even;
    const std::size_t gate_row = expert * rows_ + (even ? 2 * col : col);
    const std::size_t up_row = gate_row + (even ? 1 : rows_ - n_);
    double up = side(*recipe_.w, up_row, row_scales_, holds_both_ ? gate_bias_ : up_bias_);
    const double bias = bias_.at(expert * n_ + col, 0);
    const Nonlinearity f = recipe_.nonlinearity;
    if (!recipe_.gate && !holds_both_)
      return {activated(f, scale() * up + bias, clamp), 1 + std::abs(up)};

    const double gate = holds_both_ ? side(*recipe_.w, gate_row, row_scales_, gate_bias_)
                                    : side(*recipe_.gate, gate_row, gate_scales_, gate_bias_);
    const double size = (1 + std::abs(up)) * (1 + std::abs(gate));
    if (f == Nonlinearity::clamped_silu) up = std::clamp<double>(up, -clamp, clamp) + 1;
    return {scale() *
                    activated(f == Nonlinearity::automatic ? Nonlinearity::silu : f, gate, clamp) *
                    up +
                bias,
            size};
  }

  const Trial& trial_;
  const Recipe& recipe_;
  bool holds_both_;
  std::size_t rows_, n_, m_;
  Values bias_, row_scales_, gate_bias_, up_bias_, gate_scales_, weights_;
  std::vector<float> old_;
  DeviceMatrix y_;
};

Status run(const Trial& trial, const DeviceMatrix& x,
           const std::vector<cuda::Projection>& projections) {
  const DeviceBytes ids(std::as_bytes(std::span(trial.ids)));
  const std::size_t tokens = trial.experts == 0 ? trial.m : trial.ids.size() / trial.slots;
  const Routing routing{
      {reinterpret_cast<const std::int32_t*>(ids.span().data()), tokens, trial.slots},
      trial.experts};
  const auto bytes = trial.experts == 0
                         ? cuda::workspace_bytes(tokens, projections, trial.options)
                         : cuda::workspace_bytes(tokens, routing, projections, trial.options);
  if (!bytes.ok()) return bytes.status();
  const DeviceBytes workspace(trial.misalign + *bytes);
  const cuda::Execution on{nullptr, workspace.span().subspan(trial.misalign)};
  const auto input = x.any<cuda::AnyInput>();
  if (trial.choose) {
    return detail::cu::run_by(trial.choose, on, input, trial.experts == 0 ? nullptr : &routing,
                              projections, trial.options);
  }
  return trial.experts == 0 ? cuda::matmul(on, input, projections, trial.options)
                            : cuda::matmul_experts(on, input, routing, projections, trial.options);
}

}  // namespace

Layer::Layer(const cuda::Device& device, const Kind& kind, std::size_t n, std::size_t k,
             unsigned seed, std::size_t scaled_experts)
    : values(random_floats(n * k, seed)) {
  if (kind.zeros != 0) {
    std::mt19937 random(seed);
    const auto size = static_cast<float>(1 / std::sqrt(static_cast<double>(k) * (1 - kind.zeros)));
    for (std::size_t row = 0; row < n; ++row) {
      const float own = size * static_cast<float>(4 + row % 3) / 4;
      for (float& value : std::span(values).subspan(row * k, k))
        value = std::bernoulli_distribution(kind.zeros)(random) ? 0 : std::copysign(own, value);
    }
    const auto ternary =
        TernaryWeights::quantize({values.data(), n, k}, {.calibration = Calibration::manual(0)})
            .value();
    ternary.dequantize({values.data(), n, k}).require();
    w = cuda::Weights::upload(device, ternary).value();
    return;
  }
  const std::vector<std::byte> bytes = random_weights(kind.format, n, k, seed);
  WeightsView view{kind.format, bytes, n, k};
  const std::vector<std::int32_t> columns = random_columns(kind.reordered ? k : 0, seed);
  view.transform = {columns, kind.hadamard};
  dequantize(view, {values.data(), n, k}).require();
  double squares = 0;
  for (const float value : values) squares += double{value} * value;
  if (squares != 0) view.scale = static_cast<float>(std::sqrt(static_cast<double>(n) / squares));
  const std::vector<float> scales = random_floats(scaled_experts, seed + 1);
  view.expert_scales = scales;
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] *= view.scale * (scales.empty() ? 1 : scales[i * scales.size() / values.size()]);
  w = cuda::Weights::upload(device, view).value();
}

std::vector<float> exact_tokens(std::size_t m, std::size_t k) {
  std::mt19937 random(2);
  std::vector<float> x(m * k);
  for (std::size_t row = 0; row < m; ++row) {
    for (std::size_t col = 0; col < k; ++col)
      x[row * k + col] = (col % 32 == 0 ? 127 : static_cast<float>(random() % 255) - 127) / 64;
  }
  return x;
}

std::vector<float> expect_right(const Trial& trial) {
  const std::size_t k = trial.recipes[0].w->w.cols();
  const std::vector<float> values = exact_tokens(trial.m, k);
  const DeviceMatrix x(trial.m, k, trial.x, trial.misalign, values);
  bool checked = false;
  return run_twice([&] {
    std::deque<Prepared> prepared;
    std::vector<cuda::Projection> projections;
    projections.reserve(trial.recipes.size());
    for (const Recipe& recipe : trial.recipes)
      projections.push_back(prepared.emplace_back(trial, recipe).projection());
    EXPECT_TRUE(succeeded(run(trial, x, projections))) << "M = " << trial.m;
    std::vector<float> all;
    for (std::size_t i = 0; i < prepared.size(); ++i) {
      if (!checked) {
        EXPECT_TRUE(prepared[i].is_right(values)) << "projection " << i << ", M = " << trial.m;
      }
      std::ranges::copy(prepared[i].read(), std::back_inserter(all));
    }
    checked = true;
    return all;
  });
}

}  // namespace bitmill::support::engine
