// The stages of an epilogue. Each changes a few values of one token, and knows no other stage.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/driver/epilogue.hpp"
#include "bitmill/cpu/driver/nonlinearities.hpp"

namespace BITMILL_DETAIL {
namespace stages {

/// Up to `most` floats, padded to whole vectors. All of them go through the same vector code, which
/// keeps their bits from depending on how the product was cut up.
class Values {
 public:
  static constexpr std::size_t most = 256;

  /// Zeros.
  explicit Values(std::size_t count) : count_(count) { std::fill_n(floats_, padded(), 0.0F); }

  /// Elements that lie `distance` apart, at any alignment.
  Values(const void* from, std::size_t count, std::size_t distance = 1,
         Element element = Element::f32)
      : count_(count) {
    read_floats(element, static_cast<const std::byte*>(from), distance * size_of(element), count,
                floats_);
    std::fill(floats_ + count, floats_ + padded(), 0.0F);
  }

  std::size_t size() const { return count_; }

  /// Replaces each vector by `change(vector, that of each of the others)`.
  template <class Change, class... Others>
  void apply(const Change& change, const Others&... others) {
    for (std::size_t i = 0, end = padded(); i < end; i += Vector::size)
      change(at(i), others.at(i)...).store_unaligned(floats_ + i);
  }

  void store(std::byte* to, Element element) const {
    write_floats(element, floats_, count_, to, size_of(element));
  }

 private:
  std::size_t padded() const { return round_up(count_, Vector::size); }
  Vector at(std::size_t i) const { return Vector::load_unaligned(floats_ + i); }

  alignas(cache_line) float floats_[most];
  std::size_t count_;
};

inline void add(Values& values, const Values& terms) {
  values.apply([](Vector a, Vector b) { return a + b; }, terms);
}

inline void multiply(Values& values, const Values& factors) {
  values.apply([](Vector a, Vector b) { return times(a, b); }, factors);
}

inline void multiply(Values& values, float factor) {
  values.apply([factor](Vector a) { return times(a, Vector(factor)); });
}

inline void activate(Values& values, Nonlinearity nonlinearity, float clamp) {
  switch (nonlinearity) {
    case Nonlinearity::automatic:
    case Nonlinearity::none: return;
    case Nonlinearity::silu: return values.apply([](Vector x) { return silu(x); });
    case Nonlinearity::gelu: return values.apply([](Vector x) { return gelu(x); });
    case Nonlinearity::gelu_tanh: return values.apply([](Vector x) { return gelu_tanh(x); });
    case Nonlinearity::relu: return values.apply([](Vector x) { return relu(x); });
    case Nonlinearity::relu_squared: return values.apply([](Vector x) { return relu_squared(x); });
    case Nonlinearity::clamped_silu:
      return values.apply([clamp](Vector x) { return clamped_silu(x, clamp); });
  }
}

inline void apply_gate(Values& up, Values&& gate, const Epilogue& epilogue) {
  if (epilogue.nonlinearity == Nonlinearity::clamped_silu)
    up.apply([&](Vector x) { return clamped_up(x, epilogue.clamp); });
  activate(gate, epilogue.nonlinearity, epilogue.clamp);
  multiply(up, gate);
}

/// Some of the sums, with the terms of their rows.
inline Values load(SumsOf from, const RowTerms& terms, Range some) {
  const std::size_t skipped = some.begin * from.distance, row = from.first_row + skipped;
  Values values(from.sums + skipped, some.size(), from.distance);
  if (!terms.scales.empty())
    multiply(values, {terms.scales.data() + row, some.size(), from.distance});
  if (!terms.bias.empty()) add(values, {terms.bias.data() + row, some.size(), from.distance});
  return values;
}

inline void store(Values& values, Destination y, std::size_t first_column) {
  std::byte* const to = y.data + first_column * size_of(y.element);
  if (y.accumulate) add(values, {to, values.size(), 1, y.element});
  values.store(to, y.element);
}

}  // namespace stages

BITMILL_ENTRY void finish_columns(const Epilogue& epilogue, SumsOf up, SumsOf gate,
                                  std::size_t first_bias, std::size_t count, Destination y) {
  using namespace stages;
  for (std::size_t first = 0; first < count; first += Values::most) {
    const Range some = Range{0, count}.piece(first, Values::most);
    Values values = load(up, epilogue.up, some);
    if (epilogue.gated) apply_gate(values, load(gate, epilogue.gate, some), epilogue);
    if (epilogue.scale != 1) multiply(values, epilogue.scale);
    if (!epilogue.bias.empty())
      add(values, {epilogue.bias.data() + first_bias + first, some.size()});
    if (!epilogue.gated) activate(values, epilogue.nonlinearity, epilogue.clamp);
    store(values, y, first);
  }
}

BITMILL_ENTRY void sum_experts(const InputRows& results, const std::byte* weights,
                               const std::byte* ids, Destination y) {
  using namespace stages;
  const Range all{0, results.length / sizeof(float)};
  for (std::size_t first = 0; first < all.end; first += Values::most) {
    Values sum(all.piece(first, Values::most).size());
    for (std::size_t slot = 0; slot < results.count; ++slot) {
      if (read<std::int32_t>(ids + slot * sizeof(std::int32_t)) == Routing::skip) continue;
      Values term(results[slot] + first * sizeof(float), sum.size());
      multiply(term, read<float>(weights + slot * sizeof(float)));
      add(sum, term);
    }
    store(sum, y, first);
  }
}

}  // namespace BITMILL_DETAIL
