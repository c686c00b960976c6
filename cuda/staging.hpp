// Whether a projection's sums can meet their epilogue in the kernel that makes them, and the room
// that they take in the workspace otherwise. Schedules and the bound on the workspace share this.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "bitmill/gpu/blocks_plan.hpp"
#include "bitmill/gpu/sharing.hpp"
#include "job.hpp"

namespace bitmill::detail::cu {

/// Whether one band can hold the rows of `up` and those of their gate.
inline bool pairs_up(const Matrices& p, GateRows gate_rows, std::size_t expert_rows) {
  const Slice& w = p.w.slice;
  if (gate_rows == GateRows::first_half) return expert_rows / 2 % row_grain(w.traits.kind) == 0;
  if (!p.gate) return true;
  const Slice& gate = p.gate->slice;
  if (gate.traits.kind != w.traits.kind || gate.traits.format != w.traits.format ||
      gate.traits.transform != w.traits.transform)
    return false;
  // Slices of panels have one layout only if they were cut alike.
  return w.traits.kind != gpu::WeightKind::blocks ||
         (w.first_col == gate.first_col && w.whole->traits.k == gate.whole->traits.k);
}

/// The rows of a stack that are multiplied for one expert: its own, and a few more on each side
/// unless it starts and ends where kernels can.
struct ExpertWindow {
  std::size_t width;
  ExpertRows rows;

  ExpertWindow(const gpu::WeightTraits& w, std::size_t experts)
      : width(w.n / experts), rows{static_cast<unsigned>(width), row_grain(w.kind)} {
    if (experts == 1 || width % rows.grain == 0) return;
    const std::size_t padded = round_up(w.n, rows.grain);
    width = std::min(round_up(width + rows.grain - 1, rows.grain), padded);
    rows.last_start = static_cast<unsigned>(padded - width);
  }

  /// Of a row of its staged sums.
  std::size_t stride() const { return round_up(width, 4); }
};

/// The rows that each expert's visits are padded to: a little more than their mean, so that most
/// experts are read once. The shortest dense tile on CUDA cores has 32.
constexpr unsigned group_for(std::size_t visits, std::size_t experts, bool any_dense) {
  const std::size_t mean = visits / experts;
  return static_cast<unsigned>(
      std::clamp<std::size_t>(std::bit_ceil(mean + mean / 4), any_dense ? 32 : 16, 128));
}

/// Of a row of X, once it is sorted.
constexpr std::size_t gathered_pitch(std::size_t k, Element element) {
  return round_up(k, 8) * size_of(element);
}

/// Whether sizes that are a small multiple of `rows` by `cols` are safe from overflow.
inline Status check_area(std::size_t rows, std::size_t cols) {
  constexpr std::size_t limit = std::size_t{1} << 48;
  if (rows <= max_rows && checked_mul(rows, cols).value_or(limit) < limit) return {};
  return error(StatusCode::resource_exhausted, "a workspace for ", rows, " x ", cols,
               " values does not fit in memory");
}

}  // namespace bitmill::detail::cu
