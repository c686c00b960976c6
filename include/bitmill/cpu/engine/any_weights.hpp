#pragma once

#include <concepts>
#include <variant>

#include "bitmill/cpu/packed_matmul.hpp"
#include "bitmill/cpu/ternary/matmul.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {
class Factor;
}
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Weights of any kind. It borrows the bytes of a view, and shares the memory of packed or ternary
/// weights, so those may be temporaries. Making one from a kind compiles all the kernels for it.
class AnyWeights {
 public:
  template <std::same_as<WeightsView> W>
  AnyWeights(const W& w) : AnyWeights(w, detail::finder_for<void_for<W>>(w.format)) {}

  template <std::same_as<PackedWeights> W>
  AnyWeights(const W& w)
      : AnyWeights(w, detail::packed_finder_for<void_for<W>>(w.format(), storage_of(w))) {}

  template <std::same_as<TernaryWeights> W>
  AnyWeights(const W& w) : source_(Ternary{w, detail::find_trit_kernels<void_for<W>>}) {}

  /// Compiles the kernels of one format only. Weights of another are refused by the product.
  template <Format F>
  static AnyWeights of(const WeightsView& w) {
    static_assert(detail::Registered<F>, "not one of formats()");
    if (w.format != F) return AnyWeights(Mismatch{F, w.format});
    return {w, detail::kernels_for<F, detail::Storage::plain>};
  }

  template <Format F>
  static AnyWeights of(const PackedWeights& w) {
    static_assert(detail::Registered<F>, "not one of formats()");
    if (w.format() != F) return AnyWeights(Mismatch{F, w.format()});
    return {w, detail::packed_finder<F>(storage_of(w))};
  }

 private:
  friend class detail::Factor;

  /// Keeps a template from being compiled until the constructor is.
  template <class W>
  using void_for = std::conditional_t<std::is_void_v<W>, W, void>;

  struct InPlace {
    WeightsView w;
    detail::KernelFinder find;
  };
  struct Packed {
    PackedWeights w;
    detail::KernelFinder find;
  };
  struct Ternary {
    TernaryWeights w;
    const detail::TritKernels* (*find)(Isa, detail::TernaryChoice);
  };
  struct Mismatch {
    Format compiled;
    Format given;
  };

  AnyWeights(const WeightsView& w, detail::KernelFinder find) : source_(InPlace{w, find}) {}
  AnyWeights(const PackedWeights& w, detail::KernelFinder find) : source_(Packed{w, find}) {}
  explicit AnyWeights(Mismatch mismatch) : source_(mismatch) {}

  static detail::Storage storage_of(const PackedWeights& w) {
    return detail::PackedAccess::shape(w).storage;
  }

  std::variant<InPlace, Packed, Ternary, Mismatch> source_;
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
