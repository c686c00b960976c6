// Which keys of a block each token sees, and where those lie in the cache.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bitmill/cpu/attention/checks.hpp"
#include "bitmill/cpu/kernels/attention/kernel.hpp"

namespace bitmill::detail {

/// A bit for each key of a block.
using KeySet = std::uint64_t;
static_assert(key_block == 64);

inline constexpr KeySet every_key = ~KeySet{0};

/// From the first of some keys to the last.
inline Range span_of(KeySet keys) {
  return {static_cast<std::size_t>(std::countr_zero(keys)),
          key_block - static_cast<std::size_t>(std::countl_zero(keys))};
}

/// Where the keys of a block lie.
struct BlockRows {
  std::array<const std::byte*, key_block> k;
  std::array<const std::byte*, key_block> v;
  KeySet present = 0;

  /// Points the other keys at one of these, so that nothing else is read.
  void keep_only(KeySet keys) {
    const std::size_t stand_in = span_of(keys).begin;
    for (KeySet others = ~keys; others != 0; others &= others - 1) {
      const auto key = static_cast<std::size_t>(std::countr_zero(others));
      k[key] = k[stand_in];
      v[key] = v[stand_in];
    }
  }
};

/// One sequence's tokens and keys, both counted from its start.
class Sight {
 public:
  Sight(const CheckedAttention& attention, const Sequence& sequence, std::size_t index,
        std::size_t first_row)
      : a_(attention), sequence_(sequence), index_(index), first_row_(first_row) {}

  /// The keys that some of these tokens may see, unless a mask or the page table hides them.
  Range reach(Range tokens) const {
    if (!a_.causal) return {0, sequence_.keys};
    const std::size_t earlier = sequence_.keys - sequence_.tokens;
    const std::size_t first_end = earlier + tokens.begin + 1;
    return {a_.window != 0 && first_end > a_.window ? first_end - a_.window : 0,
            earlier + tokens.end};
  }

  /// For the block that starts at key `first`.
  void locate(std::size_t first, BlockRows& rows) const {
    rows.present = 0;
    const std::size_t count = (std::min)(key_block, sequence_.keys - first);
    std::size_t entry = first / a_.k.rows, row = first % a_.k.rows;
    for (std::size_t key = 0; key < count; ++entry, row = 0) {
      const std::size_t end = (std::min)(count, key + a_.k.rows - row);
      const auto page = sequence_.pages.empty()
                            ? static_cast<std::int32_t>(index_)
                            : read<std::int32_t>(sequence_.pages.data() + entry);
      if (page != Sequence::no_page) {
        rows.present |= keys_in({key, end});
        point_at(a_.k, static_cast<std::size_t>(page), row, &rows.k[key], end - key);
        point_at(a_.v, static_cast<std::size_t>(page), row, &rows.v[key], end - key);
      }
      key = end;
    }
  }

  struct View {
    KeySet keys;
    bool is_plain;  ///< Whether it sees them all, and adds nothing to their scores.
  };

  /// What a token sees of that block. Unless it is plain, `mask` gets what is added to the scores.
  View look(std::size_t token, std::size_t first, KeySet present, float* mask) const {
    const Range seen = reach({token, token + 1});
    const auto clamped = [&](std::size_t key) {
      return std::clamp(key, first, first + key_block) - first;
    };
    KeySet keys = present & keys_in({clamped(seen.begin), clamped(seen.end)});
    bool adds = false;
    if (a_.mask && keys != 0) {
      const std::size_t count = span_of(keys).end, size = size_of(a_.mask->element);
      const std::byte* const given = a_.mask->at(first_row_ + token, first);
      const bool is_uniform = std::memcmp(given, given + size, (count - 1) * size) == 0;
      read_floats(a_.mask->element, given, size, is_uniform ? 1 : count, mask);
      if (is_uniform && hides(mask[0])) keys = 0;
      adds = !is_uniform || mask[0] != 0;
      if (is_uniform && adds) std::fill_n(mask, count, float{mask[0]});
      for (std::size_t key = 0; !is_uniform && key < count; ++key)
        keys &= ~(KeySet{hides(mask[key])} << key);
    }
    if (keys == every_key && !adds) return {keys, true};
    if (!adds) std::fill_n(mask, key_block, 0.0F);
    for (KeySet others = ~keys; others != 0; others &= others - 1)
      write(mask + std::countr_zero(others), hidden);
    return {keys, false};
  }

 private:
  /// Minus infinity, as bits that -ffast-math cannot assume away.
  static constexpr std::uint32_t hidden = float_sign | float_infinity;

  static bool hides(const float& value) { return read<std::uint32_t>(&value) == hidden; }

  static KeySet keys_in(Range keys) {
    return keys.size() == 0 ? 0 : every_key >> (key_block - keys.size()) << keys.begin;
  }

  static void point_at(const CacheView& cache, std::size_t page, std::size_t row,
                       const std::byte** rows, std::size_t count) {
    const std::size_t stride = cache.row_stride;
    const std::byte* const start = cache.bytes.data() + page * cache.page_stride + row * stride;
    for (std::size_t i = 0; i < count; ++i) rows[i] = start + i * stride;
  }

  const CheckedAttention& a_;
  Sequence sequence_;
  std::size_t index_;
  std::size_t first_row_;  // of Q
};

}  // namespace bitmill::detail
