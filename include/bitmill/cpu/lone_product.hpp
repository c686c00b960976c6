// One product by itself, from floats to floats, on a context.
#pragma once

#include <cstddef>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/product.hpp"
#include "bitmill/cpu/schedule.hpp"

namespace bitmill::detail {

/// Y = X * transpose(W), already checked.
struct Operands {
  InputRows x;
  StoredWeights w;
  OutputRows y;
  Window y_window{};
};

inline namespace BITMILL_FLAGS_NAMESPACE {

class LoneProduct {
 public:
  /// For M, N and K above zero.
  LoneProduct(const Operands& operands, const KernelSet& kernels)
      : in_(operands),
        kernels_(kernels),
        parts_(parts_of(in_.w, kernels, in_.x.count)),
        stride_(kernels.quantize ? spread_stride(kernels.token_bytes(in_.w.cols)) : 0) {}

  /// Allocates all that `run` needs, which then cannot fail. Returns the room for rounded tokens.
  Result<std::byte*> reserve(ContextState& context) const {
    return reserve_scratch(context, parts_.thread_bytes(), in_.x.count, stride_);
  }

  /// Fails only for lack of memory, and then before Y is touched.
  Status run(ContextState& context) const {
    const auto rounded = reserve(context);
    if (!rounded.ok()) return rounded.status();

    InputRows x = in_.x;
    if (kernels_.quantize) {
      for_each_token(context.pool, x.count, in_.w.cols, [&](std::size_t t, std::size_t) {
        kernels_.quantize({in_.x[t]}, in_.w.cols, *rounded + t * stride_);
      });
      x = {*rounded, x.count, kernels_.token_bytes(in_.w.cols), stride_};
    }
    const Epilogue out{{in_.y}, in_.y_window};
    for_each_part(context, parts_, [&](Range tokens, Range rows, std::byte* scratch) {
      Product({x}, in_.w, kernels_, parts_, out, scratch).multiply(tokens, rows);
    });
    return {};
  }

 private:
  const Operands& in_;
  const KernelSet& kernels_;
  const Parts parts_;
  const std::size_t stride_;  // of the rounded tokens, or 0 where they stay floats
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
