// The loops around the ternary kernels.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/epilogue.hpp"
#include "bitmill/cpu/schedule.hpp"
#include "bitmill/cpu/ternary/cell_walk.hpp"
#include "bitmill/cpu/ternary/lane_walk.hpp"
#include "bitmill/cpu/ternary/tokens.hpp"

namespace bitmill::detail {

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Calls `visit(walk)` with the CellWalk or LaneWalk of a kernel, for M and K above zero.
template <class Visit>
auto visit_walk(const TernaryData& w, TernaryKernel kernel, const TritKernels& kernels,
                std::size_t m, std::size_t threads, const Visit& visit) {
  if (kernels.transpose_sums) return visit(LaneWalk(w, kernels, m, threads));
  return visit(CellWalk(w, kernels, m, kernel == TernaryKernel::plane_skipping));
}

template <class Walk>
Parts parts_of_walk(const Walk& walk, std::size_t m, std::size_t n) {
  const Blocking& blocking = walk.blocking();
  return {blocking, m, n, walk.panel_bytes(),
          blocking.staged ? blocking.tokens * spread_stride(blocking.cols * sizeof(float)) : 0};
}

struct TernaryOperands {
  Tokens x;
  const TernaryData& w;
  const Epilogue& out;
  bool integers = false;  ///< Whether Y gets the sums as they are.
};

/// One thread's work on a product.
template <class Walk>
class TernaryProduct {
 public:
  /// `scratch` has the `thread_bytes` of the parts.
  TernaryProduct(const TernaryOperands& operands, const TritKernels& kernels, const Walk& walk,
                 const Parts& parts, std::byte* scratch)
      : in_(operands),
        kernels_(kernels),
        walk_(walk),
        blocking_(walk.blocking()),
        space_(parts.workspace(scratch)),
        stage_stride_(parts.stage_bytes / blocking_.tokens) {}

  /// The rows start with a band, and end with one or with W.
  void multiply(Range tokens, Range all_rows) const {
    for (std::size_t t = tokens.begin; t < tokens.end; t += blocking_.tokens) {
      for (std::size_t first = all_rows.begin; first < all_rows.end; first += blocking_.rows) {
        const Range rows = all_rows.piece(first, blocking_.rows);
        multiply_block(tokens.piece(t, blocking_.tokens),
                       {first / band_height, ceil_div(rows.end, band_height)});
      }
    }
  }

 private:
  void multiply_block(Range tokens, Range bands) const {
    const std::size_t band_sums = band_height * blocking_.tokens;
    std::fill_n(space_.sums, bands.size() * band_sums, 0.0F);
    const Range all{0, walk_.words()};
    const std::size_t step_words = blocking_.cols / word_trits;
    for (std::size_t word = 0; word < all.end; word += step_words) {
      const Range words = all.piece(word, step_words);
      walk_.multiply(
          {tokens_at(tokens, words), bands, words, space_.panel, space_.sums, band_sums});
    }
    for (std::size_t band = bands.begin; band < bands.end; ++band) {
      const float* sums = space_.sums + (band - bands.begin) * band_sums;
      kernels_.transpose_sums ? transpose_out(tokens, band, sums) : write_out(tokens, band, sums);
    }
  }

  /// Staging copies floats side by side, and pads them with zeros like the weights.
  StepTokens tokens_at(Range tokens, Range words) const {
    const std::size_t length = words.size() * word_bytes(kernels_.form);
    const StepTokens rows{in_.x.rows, tokens, words.begin * word_bytes(kernels_.form)};
    if (!blocking_.staged) return rows;
    const std::size_t bytes = in_.w.trits.cols_in(words) * sizeof(float);
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      std::byte* const to = space_.stage + t * stage_stride_;
      std::memcpy(to, rows[t], bytes);
      std::memset(to + bytes, 0, length - bytes);
    }
    return {{space_.stage, tokens.size(), length, stage_stride_}, {0, tokens.size()}, 0};
  }

  /// For sums that are [row][token].
  void transpose_out(Range tokens, std::size_t band, const float* sums) const {
    std::array<const std::byte*, band_height> rows;
    for (std::size_t i = 0; i < band_height; ++i)
      rows[i] = reinterpret_cast<const std::byte*>(sums + i * blocking_.tokens);
    alignas(cache_line) std::array<float, max_token_block * band_height> by_token;
    for (std::size_t i = 0; i < band_height; i += kernels_.lanes)
      kernels_.transpose_sums(&rows[i], tokens.size(), band_height, &by_token[i]);
    write_out(tokens, band, by_token.data());
  }

  /// The sums are [token][row].
  void write_out(Range tokens, std::size_t band, const float* sums) const {
    const Range rows = Range{0, in_.w.trits.rows()}.piece(band * band_height, band_height);
    std::array<float, band_height> row_scales{};
    std::copy_n(&in_.w.scales[rows.begin], rows.size(), row_scales.begin());

    for (std::size_t t = 0; t < tokens.size(); ++t) {
      const auto bits = read<std::array<std::int32_t, band_height>>(sums + t * band_height);
      auto values = std::bit_cast<std::array<float, band_height>>(bits);
      if (kernels_.form != TokenForm::floats) {
        for (std::size_t i = 0; i < band_height; ++i) values[i] = static_cast<float>(bits[i]);
      }
      const float token_scale = in_.x.scale(tokens.begin + t);
      for (std::size_t i = 0; i < band_height; ++i)
        values[i] = values[i] * token_scale * row_scales[i];

      const std::size_t at = rows.begin * sizeof(float);
      const std::size_t token = tokens.begin + t;
      if (in_.integers) {
        std::memcpy(in_.out.row(token) + at, bits.data(), rows.size() * sizeof(float));
      } else {
        in_.out.write({token, rows.begin, 1, rows.size(), values.data(), 1});
      }
      prefetch<cache_line>(reinterpret_cast<std::uintptr_t>(in_.out.row(token)) + at +
                           2 * cache_line);
    }
  }

  const TernaryOperands& in_;
  const TritKernels& kernels_;
  const Walk& walk_;
  const Blocking& blocking_;
  const Workspace space_;
  const std::size_t stage_stride_;
};

/// One product by itself, already checked and with M, N and K above zero. Y gets the integer sums
/// where X is planes, and floats otherwise. It fails only for lack of memory, before Y is touched.
inline Status run_ternary(ContextState& context, const TernaryInput& x, const TernaryData& w,
                          const OutputRows& y, TernaryKernel kernel, const TritKernels& kernels) {
  const std::size_t m = x.count();
  const std::size_t length = token_length(w.trits, kernels);
  const std::size_t stride = length == 0 ? sizeof(float) : spread_stride(length + sizeof(float));
  return visit_walk(w, kernel, kernels, m, context.pool.threads(), [&](const auto& walk) {
    const Parts parts = parts_of_walk(walk, m, w.trits.rows());
    const auto memory = reserve_scratch(context, parts.thread_bytes(), m, stride);
    if (!memory.ok()) return memory.status();

    for_each_token(context.pool, m, w.trits.cols(), [&](std::size_t token, std::size_t) {
      prepare_token(x, token, w.trits, kernels, *memory + token * stride);
    });
    const Epilogue out{{y}};
    const TernaryOperands in{tokens_of(x.floats, {*memory, m, length, stride}, w.trits, kernels), w,
                             out, x.planes != nullptr};
    for_each_part(context, parts, [&](Range tokens, Range rows, std::byte* scratch) {
      TernaryProduct(in, kernels, walk, parts, scratch).multiply(tokens, rows);
    });
    return Status();
  });
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
