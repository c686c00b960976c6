// The loops around the kernels of attention. They know no format and no instruction set.
//
// A sequence's keys are dealt, 512 at a time, to 32 "strands": strand 0 has keys 0 to 511, then
// 16384 to 16895, and so on. A query sums each strand by itself, and merges them in their order.
// So threads can share a long sequence without changing a bit, in memory that does not grow with
// it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/attention/sight.hpp"

namespace BITMILL_DETAIL {

inline constexpr std::size_t strand_keys = 512;
inline constexpr std::size_t max_strands = 32;

constexpr std::size_t strands_for(std::size_t keys) {
  return std::clamp<std::size_t>(ceil_div(keys, strand_keys), 1, max_strands);
}

/// Some tokens of one sequence by some heads of K. Its queries are [head][token][head of its
/// group].
struct QueryRegion {
  Sight sight;
  std::size_t first_row;  ///< The sequence's, in Q.
  Range tokens;
  Range heads;
};

/// One thread's memory.
struct AttentionScratch {
  float* q;
  float* strand;  ///< The softmaxes of the present strand,
  float* merged;  ///< and of all before it.
  float* keys;
  float* values;
  float* scores;
  float* token_masks;
  const float** query_masks;
  KeySet* token_keys;
  std::size_t bytes = 0;

  /// For up to so many queries. Without memory it only counts the bytes.
  AttentionScratch(const CheckedAttention& a, std::size_t queries, std::byte* memory = nullptr) {
    const auto take = [&]<class T>(T*& pointer, std::size_t count) {
      pointer = memory ? reinterpret_cast<T*>(memory + bytes) : nullptr;
      bytes += round_up(count * sizeof(T), 64);
    };
    take(q, queries * a.k.width);
    take(strand, queries * SoftmaxLayout{a.v.width}.size());
    take(merged, queries * SoftmaxLayout{a.v.width}.size());
    take(keys, a.k.width * key_block);
    take(values, round_up(a.v.width, key_block) * key_block);
    take(scores, query_group * key_block);
    take(token_masks, queries / a.group() * key_block);
    take(query_masks, queries);
    take(token_keys, queries / a.group());
  }
};

/// One thread's work on a region.
class AttentionLoops {
 public:
  AttentionLoops(const CheckedAttention& attention, const AttentionKernel& kernel,
                 const QueryRegion& region, const AttentionScratch& scratch)
      : a_(attention),
        kernel_(kernel),
        region_(region),
        scratch_(scratch),
        layout_{attention.v.width},
        group_(attention.group()),
        per_head_(region.tokens.size() * group_),
        reach_(region.sight.reach(region.tokens)) {}

  /// Of the softmaxes of one strand.
  std::size_t floats() const { return region_.heads.size() * per_head_ * layout_.size(); }

  void load_queries() const {
    for_each_group([&](std::size_t query, std::size_t row, std::size_t head) {
      float* const to = scratch_.q + query * a_.k.width;
      const std::size_t count = group_ * a_.k.width;
      read_floats(a_.q.element, a_.q.at(row, head * a_.k.width), size_of(a_.q.element), count, to);
      const float scale = a_.scale;
      for (std::size_t i = 0; i < count; i += 8) {
        for (std::size_t j = 0; j < 8; ++j) to[i + j] *= scale;  // eight at a time vectorize
      }
    });
  }

  /// Says whether any query saw a key of the strand. If not, `softmaxes` are left as they were.
  bool sum_strand(std::size_t strand, float* softmaxes) const {
    bool saw_any = false;
    BlockRows both[2]{};
    std::size_t first = block_from(strand, reach_.begin / key_block * key_block);
    if (first < reach_.end) region_.sight.locate(first, both[0]);
    for (std::size_t turn = 0; first < reach_.end; turn ^= 1) {
      BlockRows &rows = both[turn], &ahead = both[turn ^ 1];
      const std::size_t next = block_from(strand, first + key_block);
      // Past its end, the strand after it most likely comes next.
      const std::size_t likely = next < reach_.end ? next : first + key_block;
      region_.sight.locate(likely < reach_.end ? likely : first, ahead);
      if (const Lookers lookers = look(first, rows.present); lookers.any != 0) {
        if (!saw_any) clear(softmaxes);
        saw_any = true;
        rows.keep_only(lookers.any);
        for (std::size_t head = region_.heads.begin; head < region_.heads.end; ++head)
          attend(head, lookers, rows, ahead, softmaxes);
      }
      first = next;
    }
    return saw_any;
  }

  /// A sink is a first key, whose value is zero.
  void start_merging() const {
    clear(scratch_.merged);
    if (a_.sinks.empty()) return;
    for_each_group([&](std::size_t query, std::size_t /*row*/, std::size_t head) {
      for (std::size_t i = 0; i < group_; ++i) {
        float* const softmax = scratch_.merged + (query + i) * layout_.size();
        const auto sink = read<std::uint32_t>(a_.sinks.data() + head + i);
        if (sink == (float_sign | float_infinity)) continue;
        write(softmax + layout_.largest_at(), sink);
        softmax[layout_.totals_at()] = 1;
      }
    });
  }

  void merge(const float* softmaxes) const {
    for (std::size_t at = 0; at < floats(); at += layout_.size())
      kernel_.merge(scratch_.merged + at, softmaxes + at, layout_);
  }

  void write_out() const {
    for_each_group([&](std::size_t query, std::size_t row, std::size_t head) {
      for (std::size_t i = 0; i < group_; ++i) {
        float* const softmax = scratch_.merged + (query + i) * layout_.size();
        kernel_.finish(softmax, layout_);
        write_floats(a_.y.element, softmax, layout_.width, a_.y.at(row, (head + i) * layout_.width),
                     size_of(a_.y.element));
      }
    });
  }

  void clear(float* softmaxes) const {
    std::fill_n(softmaxes, floats(), 0.0F);
    for (std::size_t at = layout_.largest_at(); at < floats(); at += layout_.size())
      softmaxes[at] = no_score;
  }

 private:
  /// It is finite, so that a hidden score less it is no NaN.
  static constexpr float no_score = std::numeric_limits<float>::lowest();

  /// The tokens from the first to the last that see a key of a block, counted within the region.
  struct Lookers {
    Range tokens{0, 0};
    KeySet any = 0;
    KeySet all = every_key;
  };

  /// Calls `visit(first query, row of Q, first head of Q)` for each token and head of K.
  template <class Visit>
  void for_each_group(const Visit& visit) const {
    std::size_t query = 0;
    for (std::size_t head = region_.heads.begin; head < region_.heads.end; ++head) {
      for (std::size_t t = region_.tokens.begin; t < region_.tokens.end; ++t, query += group_)
        visit(query, region_.first_row + t, head * group_);
    }
  }

  /// The strand's first block that starts at `key` or later.
  static std::size_t block_from(std::size_t strand, std::size_t key) {
    const std::size_t turn = key / strand_keys;
    const std::size_t wait = (strand + max_strands - turn % max_strands) % max_strands;
    return wait == 0 ? key : (turn + wait) * strand_keys;
  }

  Lookers look(std::size_t first, KeySet present) const {
    Lookers lookers;
    for (std::size_t t = 0; t < region_.tokens.size(); ++t) {
      float* const mask = scratch_.token_masks + t * key_block;
      const auto [keys, is_plain] =
          region_.sight.look(region_.tokens.begin + t, first, present, mask);
      std::fill_n(scratch_.query_masks + t * group_, group_, is_plain ? nullptr : mask);
      scratch_.token_keys[t] = keys;
      lookers.all &= keys;
      if (keys == 0) continue;
      lookers.tokens = {lookers.any == 0 ? t : lookers.tokens.begin, t + 1};
      lookers.any |= keys;
    }
    return lookers;
  }

  /// While a head is multiplied, an even share of the next block is prefetched, in the order in
  /// which it lies: most often all the heads of one row, and then those of the next.
  RowsAhead share_ahead(const CacheView& cache, const std::byte* const* rows,
                        std::size_t head) const {
    const Range heads = region_.heads;
    const std::size_t stride = cache.head_stride, step = head - heads.begin;
    if (stride > cache.row_stride)
      return {rows, 0, 1, {head * stride, head * stride + cache.row_stride}};
    return {rows, step % key_block, heads.size(), {heads.begin * stride, heads.end * stride}};
  }

  void attend(std::size_t head, const Lookers& lookers, const BlockRows& rows,
              const BlockRows& next, float* softmaxes) const {
    RowsAhead k_ahead = share_ahead(a_.k, next.k.data(), head);
    RowsAhead v_ahead = share_ahead(a_.v, next.v.data(), head);
    const auto block_for = [&](Range tokens, KeySet keys, const BlockRows& from) -> QueryBlock {
      const std::size_t first = (head - region_.heads.begin) * per_head_ + tokens.begin * group_;
      return {tokens.size() * group_,
              scratch_.q + first * a_.k.width,
              scratch_.query_masks + tokens.begin * group_,
              a_.soft_cap,
              {from.k.data(), head * a_.k.head_stride, a_.k.width, scratch_.keys, &k_ahead},
              {from.v.data(), head * a_.v.head_stride, a_.v.width, scratch_.values, &v_ahead},
              span_of(keys),
              scratch_.scores,
              softmaxes + first * layout_.size()};
    };
    const QueryBlock block = block_for(lookers.tokens, lookers.any, rows);
    const bool see_alike = lookers.all == lookers.any;
    if (kernel_.attend_in_place && see_alike && block.count <= few_queries &&
        a_.v.width % SoftmaxLayout::line == 0)
      return kernel_.attend_in_place(block);
    kernel_.decode_keys(block.keys);
    kernel_.decode_values(block.values);
    if (see_alike || values_are_finite()) return kernel_.attend(block);

    // A weight of zero would not hide such a value, so each token gets panels of its own.
    for (std::size_t t = lookers.tokens.begin; t < lookers.tokens.end; ++t) {
      if (scratch_.token_keys[t] == 0) continue;
      BlockRows own = rows;
      own.keep_only(scratch_.token_keys[t]);
      const QueryBlock alone = block_for({t, t + 1}, scratch_.token_keys[t], own);
      kernel_.decode_values(alone.values);
      kernel_.attend(alone);
    }
  }

  bool values_are_finite() const {
    std::array<std::uint32_t, 8> carries{};  // an exponent of all ones carries into the sign
    for (std::size_t col = 0; col < a_.v.width; col += carries.size()) {
      const float* at = scratch_.values + col / key_block * key_block * key_block + col % key_block;
      for (std::size_t key = 0; key < key_block; ++key, at += key_block) {
        const auto bits = read<decltype(carries)>(at);
        for (std::size_t i = 0; i < bits.size(); ++i)
          carries[i] |= (bits[i] & float_infinity) + (1U << 23);
      }
    }
    return std::all_of(carries.begin(), carries.end(),
                       [](std::uint32_t bits) { return bits < float_sign; });
  }

  const CheckedAttention& a_;
  const AttentionKernel& kernel_;
  const QueryRegion& region_;
  const AttentionScratch& scratch_;
  const SoftmaxLayout layout_;
  const std::size_t group_;
  const std::size_t per_head_;  // queries
  const Range reach_;
};

}  // namespace BITMILL_DETAIL
