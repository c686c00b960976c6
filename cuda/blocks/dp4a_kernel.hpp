// Up to four tokens. Each thread decodes units of one row in registers and multiplies them at once,
// so that nothing but the loads of W takes time. Records lie as [token][unit].
#pragma once

#include <cstdint>
#include <type_traits>

#include "blocks/product.hpp"
#include "blocks/unit.hpp"

namespace bitmill::detail::cu::blocks {

/// A policy's sink that adds up one row's products with each token.
template <Format F, unsigned Tokens>
class DotSink {
 public:
  /// `records` is the first token's for this unit; the others follow `pitch` bytes apart.
  BITMILL_DEVICE DotSink(const std::byte* records, unsigned pitch, float (&sums)[Tokens])
      : records_(records), pitch_(pitch), sums_(sums) {}

  BITMILL_DEVICE void open(unsigned block) {
    block_ = block;
    BITMILL_DEVICE_UNROLL
    for (unsigned t = 0; t < Tokens; ++t) {
      products_[t] = 0;
      if constexpr (!shape.grouped) products_[t] = start(t, 0);
      high_[t] = low_[t] = 0;
    }
  }

  BITMILL_DEVICE void scale(float value) { scale_ = value; }
  BITMILL_DEVICE void offset(float value) { offset_ = value; }

  BITMILL_DEVICE void minimums(std::size_t i, u32 four) {
    const std::size_t at = 8 * block_ + i;
    BITMILL_DEVICE_UNROLL
    for (unsigned t = 0; t < Tokens; ++t) {
      high_[t] = dot<std::uint8_t>(four, field<u32>(t, shape.record.sums, at), high_[t]);
      low_[t] = dot<std::uint8_t>(four, field<u32>(t, shape.record.sums, at + 4), low_[t]);
    }
  }

  BITMILL_DEVICE void codes(std::size_t k, const ops::Strip& strip) {
    BITMILL_DEVICE_UNROLL
    for (unsigned t = 0; t < Tokens; ++t) products_[t] = add_strip(t, k, strip, products_[t]);
  }

  BITMILL_DEVICE void codes(std::size_t k, const ops::Strip& strip, u32 scale) {
    BITMILL_DEVICE_UNROLL
    for (unsigned t = 0; t < Tokens; ++t) {
      group_[t] = add_strip(t, k, strip, k % shape.span_weights == 0 ? start(t, k) : group_[t]);
      if ((k + 16) % shape.span_weights == 0)
        products_[t] += group_scale<F>(scale) * static_cast<GroupScale<F>>(group_[t]);
    }
  }

  BITMILL_DEVICE void close() {
    BITMILL_DEVICE_UNROLL
    for (unsigned t = 0; t < Tokens; ++t) {
      float block = static_cast<float>(products_[t]) * scale_;
      if constexpr (shape.offset && shape.grouped) {
        block = ptx::fma(static_cast<float>(high_[t] * 128 + low_[t]), offset_, block);
      } else if constexpr (shape.offset) {
        block = ptx::fma(field<float>(t, shape.record.sums, block_), offset_, block);
      }
      sums_[t] = ptx::fma(block, field<float>(t, shape.record.scales, block_), sums_[t]);
    }
  }

 private:
  static constexpr UnitShape shape = unit_shape_of<F>;
  using Code = std::conditional_t<layout_of<F>.codes == Codes::int8, std::int8_t, std::uint8_t>;

  template <class Weight>
  static BITMILL_DEVICE int dot(u32 weights, u32 x, int sum) {
    return ptx::dp4a<Weight, std::int8_t>(weights, x, sum);
  }

  /// An element of a record's array. Four are loaded, which its neighbours then need not be.
  template <class T>
  BITMILL_DEVICE T field(unsigned token, unsigned array, std::size_t index) const {
    return ptx::load<Vec<T, 4>>(records_ + token * pitch_ + array + index / 4 * 16)[index % 4];
  }

  BITMILL_DEVICE int start(unsigned token, std::size_t k) const {
    if (shape.zero == 0) return 0;
    return field<int>(token, shape.record.starts,
                      (block_ * shape.block_weights + k) / shape.span_weights);
  }

  BITMILL_DEVICE int add_strip(unsigned token, std::size_t k, const ops::Strip& strip,
                               int sum) const {
    const auto x =
        ptx::load<Vec<u32, 4>>(records_ + token * pitch_ + block_ * shape.block_weights + k);
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 4; ++i) sum = dot<Code>(strip.word[i], x[i], sum);
    return sum;
  }

  const std::byte* records_;
  unsigned pitch_;
  float (&sums_)[Tokens];
  unsigned block_ = 0;
  float scale_ = 1;
  float offset_ = 0;
  GroupScale<F> products_[Tokens] = {};
  int group_[Tokens] = {};
  int high_[Tokens] = {};
  int low_[Tokens] = {};
};

/// Eight threads take the rows of a panel, and `slots` such teams take its units in turn.
template <Format F, unsigned Tokens>
__global__ void __launch_bounds__(dp4a_threads(Tokens), 2) blocks_dp4a(const ProductArgs args) {
  constexpr UnitShape shape = unit_shape_of<F>;
  constexpr unsigned record = shape.record.bytes;
  take_turn();
  const Panels& w = args.w;
  const unsigned team = ptx::thread() / panel_rows;
  const unsigned slot = team % args.slots;
  const unsigned row = team / args.slots * panel_rows + ptx::thread() % panel_rows;
  const std::size_t first_row = std::size_t{ptx::block_x()} * args.rows;
  const auto panel = static_cast<unsigned>((first_row + row) / panel_rows);
  const bool has_row = row < args.rows && panel < w.count;
  const unsigned pitch = w.units * record;

  // After the records come X as it is given, if it is, and at last the sums.
  std::byte* const rest = ptx::shared() + Tokens * pitch;
  const StagedRounding rounding(args.x, w.units * shape.weights, rest);
  const RecordCopy copy{ptx::shared(), static_cast<unsigned>(args.tokens()) * pitch, ptx::thread(),
                        ptx::threads()};
  args.records == nullptr ? rounding.start() : copy.start(args.records);
  copy.clear_rest(Tokens * pitch);

  Unit<F> unit;
  float sums[Tokens] = {};
  BITMILL_DEVICE_NO_UNROLL
  for (unsigned index = slot; index - slot < w.units; index += args.slots) {
    const bool has_unit = has_row && index < w.units;
    if (has_unit) unit.load(w, panel, row % panel_rows, index);
    if (index == slot) {  // while the first units are on their way
      ptx::wait_copies<0>();
      if (args.records == nullptr)
        rounding.finish(shape, {ptx::shared(), pitch, record, w.units, args.terms});
      ptx::barrier();
    }
    DotSink<F, Tokens> sink(ptx::shared() + index * record, pitch, sums);
    if (has_unit) unit.decode(sink);
  }

  const SlotSums all(rest, Tokens, args);
  BITMILL_DEVICE_UNROLL
  for (unsigned t = 0; t < Tokens; ++t) {
    if (row < args.rows) all.put(slot, t, row, sums[t]);
  }
  all.finish(0, first_row);
}

}  // namespace bitmill::detail::cu::blocks
