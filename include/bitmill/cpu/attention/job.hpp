// Attention as a job, which driver/runners.hpp runs like a product's.
//
//   | State | a Piece for each sequence | counters | strands' softmaxes | threads' scratch |
//
// An item of work is a QueryRegion. Where there are too few queries to occupy the threads, it is
// one strand of a region, and the thread that sums the last strand merges them all.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>

#include "bitmill/cpu/attention/loops.hpp"
#include "bitmill/cpu/driver/runners.hpp"

#if BITMILL_HEADER_ONLY
#include "bitmill/cpu/attention/kernels.hpp"
#endif

namespace BITMILL_DETAIL {

#if !BITMILL_HEADER_ONLY  // src/attention_kernels.cpp defines it
template <FormatSet Formats>
AttentionKernel find_attention_kernel(Isa isa, Format keys, Format values);
#endif

class AttentionJob {
 public:
  /// It reads no sequence.
  Status check(const Attention& attention, Isa isa, std::size_t threads) {
    if (Status status = a_.check(attention); !status.ok()) return status;
    kernel_ = find_attention_kernel<cache_format_set>(isa, a_.k.format, a_.v.format);
    threads_ = threads;
    const std::size_t queries = a_.tokens() * a_.heads;
    most_queries_ = (std::max)((std::min)(region_queries, queries), a_.group());
    splits_ = threads > 1 && queries <= split_queries * threads;

    WorkspaceLayout layout(sizeof(State));
    pieces_at_ = layout.take(checked_mul(a_.sequence_count(), sizeof(Piece)));
    counters_at_ = layout.take(splits_ ? a_.tokens() * a_.k.heads * sizeof(Counter) : 0);
    strands_at_ = layout.take(checked_mul(splits_ ? queries : 0, max_strands * softmax_bytes()));
    thread_bytes_ = AttentionScratch(a_, most_queries_).bytes;
    scratch_at_ = layout.take(checked_mul(threads, thread_bytes_));
    return layout.finish(bytes_);
  }

  std::size_t workspace_bytes() const { return bytes_; }

  std::uint64_t fingerprint() const {
    Fingerprint print;
    for (const std::size_t size : {bytes_, a_.tokens(), a_.heads, a_.k.rows}) print.mix(size);
    print.mix(a_.q.rows.data);
    print.mix(a_.k.bytes.data());
    print.mix(a_.y.rows.data);
    return print.value;
  }

  Status check_refill() const { return {}; }

  const char* user_of(const OutputRows& memory) const {
    return overlap(a_.y.rows, memory) ? "Y" : a_.read_in(memory);
  }

  /// Checks the sequences and cuts them up. Returns the number of items.
  std::size_t plan(std::byte* workspace) const {
    if (!(new (workspace) State{a_.check_sequences().ok()})->is_sound) return 0;
    std::size_t queries = most_queries_, items = cut(workspace, queries);
    while (threads_ > 1 && items < items_each * threads_ && is_worth_halving(queries))
      items = cut(workspace, queries /= 2);
    if (splits_)
      std::uninitialized_value_construct_n(counters(workspace), a_.tokens() * a_.k.heads);
    return items;
  }

  /// Queries need no work ahead of their items.
  void prepare(std::byte* /*workspace*/, auto&&... /*threads*/) const {}

  Status verdict(std::byte* workspace) const {
    if (std::launder(reinterpret_cast<State*>(workspace))->is_sound) return {};
    Status status = a_.check_sequences();
    return status.ok() ? invalid_argument("the sequences have changed since prepare") : status;
  }

  void compute(std::byte* workspace, Range items, std::size_t thread) const {
    const AttentionScratch scratch(a_, most_queries_,
                                   workspace + scratch_at_ + thread * thread_bytes_);
    const Piece* const all = pieces(workspace);
    const Piece* piece = std::partition_point(
        all, all + a_.sequence_count(), [&](const Piece& p) { return p.items.end <= items.begin; });
    for (std::size_t item = items.begin; item < items.end; ++item) {
      while (piece->items.end <= item) ++piece;
      compute_item(workspace, *piece, static_cast<std::size_t>(piece - all),
                   item - piece->items.begin, scratch);
    }
  }

 private:
  /// The more queries a region has, the more of them share the decoding of each block.
  static constexpr std::size_t region_queries = 8 * query_group;
  /// With no more than so many for each thread, the strands are shared out.
  static constexpr std::size_t split_queries = 64;
  static constexpr std::size_t items_each = 4;

  using Counter = std::atomic<std::size_t>;

  struct State {
    bool is_sound;
  };

  /// The items of one sequence: [some heads][some tokens][strand].
  struct Piece {
    Sequence sequence;
    std::size_t first_row;
    std::size_t tokens_each;
    std::size_t heads_each;
    std::size_t strands;  ///< 1 where an item has them all.
    Range items;
  };

  /// Heads part at no cost, but tokens that part must each decode the cache.
  bool is_worth_halving(std::size_t queries) const {
    const std::size_t longest = ceil_div(a_.tokens(), a_.sequence_count()) * a_.group();
    return queries / 2 >= (std::max)(a_.group(), (std::min)(longest, query_group / 2));
  }

  /// Into regions of up to so many queries.
  std::size_t cut(std::byte* workspace, std::size_t queries) const {
    const auto evenly = [](std::size_t count, std::size_t most) {
      return count == 0 ? 1 : ceil_div(count, ceil_div(count, most));
    };
    std::size_t items = 0, row = 0;
    for (std::size_t index = 0; index < a_.sequence_count(); ++index) {
      const Sequence sequence = a_.sequence(index);
      const std::size_t tokens = evenly(sequence.tokens, queries / a_.group());
      const std::size_t heads = evenly(a_.k.heads, queries / a_.group() / tokens);
      const std::size_t strands = splits_ ? strands_for(sequence.keys) : 1;
      const std::size_t count =
          ceil_div(a_.k.heads, heads) * ceil_div(sequence.tokens, tokens) * strands;
      new (pieces(workspace) + index)
          Piece{sequence, row, tokens, heads, strands, {items, items + count}};
      items += count;
      row += sequence.tokens;
    }
    return items;
  }

  void compute_item(std::byte* workspace, const Piece& piece, std::size_t index, std::size_t item,
                    const AttentionScratch& scratch) const {
    const std::size_t tokens = piece.sequence.tokens, down = ceil_div(tokens, piece.tokens_each);
    const std::size_t number = item / piece.strands;
    const QueryRegion region{
        {a_, piece.sequence, index, piece.first_row},
        piece.first_row,
        Range{0, tokens}.piece(number % down * piece.tokens_each, piece.tokens_each),
        Range{0, a_.k.heads}.piece(number / down * piece.heads_each, piece.heads_each)};
    const AttentionLoops loops(a_, kernel_, region, scratch);
    loops.load_queries();
    if (piece.strands == 1) {
      loops.start_merging();
      for (std::size_t strand = 0; strand < strands_for(piece.sequence.keys); ++strand) {
        if (loops.sum_strand(strand, scratch.strand)) loops.merge(scratch.strand);
      }
      return loops.write_out();
    }

    // The groups of queries in all the regions before this one.
    const std::size_t before = piece.first_row * a_.k.heads + region.heads.begin * tokens +
                               region.tokens.begin * region.heads.size();
    auto* const strands = reinterpret_cast<float*>(
        workspace + strands_at_ + before * a_.group() * max_strands * softmax_bytes());
    float* const own = strands + item % piece.strands * loops.floats();
    if (!loops.sum_strand(item % piece.strands, own)) loops.clear(own);
    if (++counters(workspace)[before] != piece.strands) return;
    loops.start_merging();
    for (std::size_t strand = 0; strand < piece.strands; ++strand)
      loops.merge(strands + strand * loops.floats());
    loops.write_out();
  }

  std::size_t softmax_bytes() const { return SoftmaxLayout{a_.v.width}.size() * sizeof(float); }

  Piece* pieces(std::byte* workspace) const {
    return reinterpret_cast<Piece*>(workspace + pieces_at_);
  }

  Counter* counters(std::byte* workspace) const {
    return reinterpret_cast<Counter*>(workspace + counters_at_);
  }

  CheckedAttention a_;
  AttentionKernel kernel_{};
  std::size_t threads_ = 1;
  std::size_t most_queries_ = 0;  // of a region
  bool splits_ = false;
  std::size_t pieces_at_ = 0;
  std::size_t counters_at_ = 0;
  std::size_t strands_at_ = 0;
  std::size_t scratch_at_ = 0;
  std::size_t thread_bytes_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace BITMILL_DETAIL
