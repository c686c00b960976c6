// The index-list and table kernels: down all the bundles, with a token in each lane.
#pragma once

#include <cstddef>

#include "bitmill/cpu/driver/plan.hpp"
#include "bitmill/cpu/driver/ternary/pass.hpp"
#include "bitmill/cpu/tuning/ternary_blocking.hpp"
#include "bitmill/ternary/builder.hpp"

namespace BITMILL_DETAIL {

class LaneWalk {
 public:
  static Blocking choose_blocking(const Plan& plan, TokenCount tokens, std::size_t n) {
    return choose_lane_blocking(*plan.tuning, *plan.trit_kernel, tokens.m, n, plan.threads);
  }

  LaneWalk(const Plan& plan, const Blocking& blocking)
      : w_(*plan.w.trits), kernel_(*plan.trit_kernel), blocking_(blocking) {}

  std::size_t words() const { return w_.trits.words(); }
  std::size_t panel_bytes() const {
    if (kernel_.from_tables) return (4 * table_entries + blocking_.nc) * cache_line;
    return segment_cols * blocking_.mc * sizeof(float);
  }

  void multiply(const TernaryPass& pass) const {
    const auto tokens = pass.lane_tokens();
    if (kernel_.from_tables)
      return kernel_.from_tables({w_.trits, pass.bundles, pass.words}, tokens.data(), pass.panel,
                                 pass.sums);

    auto* const columns = reinterpret_cast<float*>(pass.panel);
    for (std::size_t t = 0; t < blocking_.mc; t += kernel_.lanes)
      kernel_.transpose_tokens(&tokens[t], w_.trits.cols_in(pass.words), blocking_.mc, columns + t);
    const std::size_t segment = pass.words.begin * word_trits / segment_cols;
    MultiplyLists* const kernel = kernel_.from_lists.multiply[blocking_.mc / kernel_.lanes];
    for (std::size_t bundle = pass.bundles.begin; bundle < pass.bundles.end; ++bundle)
      kernel(w_.lists.at(segment, bundle), columns, pass.sums_of(bundle));
  }

 private:
  const TernaryData& w_;
  const TritKernel& kernel_;
  const Blocking& blocking_;
};

}  // namespace BITMILL_DETAIL
