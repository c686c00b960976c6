// What a product takes for W.
#pragma once

#include <concepts>
#include <variant>

#include "bitmill/core/projection.hpp"
#include "bitmill/cpu/driver/plan.hpp"
#include "bitmill/cpu/driver/ternary/policies.hpp"
#include "bitmill/formats/format_set.hpp"

namespace BITMILL_DETAIL {

// See driver/binding.hpp.
template <FormatSet Formats, bool Packed>
Status bind_blocks(Plan& plan);
template <TernaryKernel Only>
Status bind_trits(Plan& plan);

struct WeightsAccess;

}  // namespace BITMILL_DETAIL

namespace BITMILL_PUBLIC {

/// Weights of any kind. It borrows the bytes of a view, and shares the memory of packed or ternary
/// weights, so those may be temporaries. Making one compiles all the kernels for its kind.
class AnyWeights {
 public:
  template <detail::WeightsKind W>
  AnyWeights(const W& w) : AnyWeights(w, binder<W>(), detail::every_format) {}

  /// Compiles the kernels of these formats only. Weights of another are refused by the product.
  template <Format... Formats, detail::WeightsKind W = WeightsView>
  static AnyWeights of(const W& w) {
    return {w, binder<W, Formats...>(), detail::accepted_formats<Formats...>};
  }

 private:
  friend struct detail::WeightsAccess;

  using Binder = Status (*)(detail::Plan&);

  template <class W>
  AnyWeights(const W& w, Binder bind, detail::FormatSet accepted)
      : source_(w), bind_(bind), accepted_(accepted) {}

  template <class W, Format... Formats>
  static Binder binder() {
    if constexpr (std::same_as<W, TernaryWeights>) {
      return detail::bind_trits<TernaryKernel::automatic>;
    } else {
      constexpr bool own_list = BITMILL_HEADER_ONLY && sizeof...(Formats) != 0;
      return detail::bind_blocks<(own_list ? detail::accepted_formats<Formats...>
                                           : detail::built_formats),
                                 std::same_as<W, PackedWeights>>;
    }
  }

  std::variant<WeightsView, PackedWeights, TernaryWeights> source_;
  Binder bind_;
  detail::FormatSet accepted_;
};

using Projection = BasicProjection<AnyWeights>;

}  // namespace BITMILL_PUBLIC

namespace BITMILL_DETAIL {

struct WeightsAccess {
  /// For options that force this kernel. It compiles no other.
  template <TernaryKernel Kernel>
  static AnyWeights on_kernel(const TernaryWeights& w) {
    return {w, bind_trits<(BITMILL_HEADER_ONLY ? Kernel : TernaryKernel::automatic)>, every_format};
  }

  /// Checks the weights, and makes a plan that is ready to run.
  static Status plan(const AnyWeights& w, const Setting& setting, Plan& plan) {
    const auto* const view = std::get_if<WeightsView>(&w.source_);
    const auto* const packed = std::get_if<PackedWeights>(&w.source_);
    if (view || packed) {
      if (Status status = check_listed(w.accepted_, view ? view->format : packed->format());
          !status.ok())
        return status;
    }
    const auto operand = view     ? operand_of(*view)
                         : packed ? operand_of(*packed)
                                  : operand_of(*std::get_if<TernaryWeights>(&w.source_));
    if (Status status = make_plan(operand, setting, plan); !status.ok()) return status;
    plan.loops = &zero_loops;
    return plan.w.cols() == 0 ? Status() : w.bind_(plan);
  }

  /// A plan only borrows. This keeps alive what bitmill allocated for the weights.
  static Owner owner(const AnyWeights& w) {
    if (const auto* packed = std::get_if<PackedWeights>(&w.source_))
      return PackedAccess::owner(*packed);
    if (const auto* trits = std::get_if<TernaryWeights>(&w.source_))
      return TernaryAccess::owner(*trits);
    return {};
  }
};

}  // namespace BITMILL_DETAIL

#if BITMILL_HEADER_ONLY
#include "bitmill/cpu/driver/binding.hpp"
#endif
