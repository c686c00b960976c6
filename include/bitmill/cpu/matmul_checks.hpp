// Every reason to refuse a product. Nothing after these checks looks at an argument again.
#pragma once

#include <cstddef>

#include "bitmill/cpu/context.hpp"
#include "bitmill/cpu/kernel_info.hpp"
#include "bitmill/cpu/lone_product.hpp"
#include "bitmill/formats/weight_rows.hpp"

namespace bitmill::detail {

/// Resolves to `f32` or `int8`. The format must be registered.
inline Result<Activations> checked_activations(Format format, const MatmulOptions& options) {
  // A float format's blocks hold one weight, and rounding a block of one activation is exact.
  const bool floats = format_info(format)->block_weights == 1;
  switch (options.activations) {
    case Activations::automatic:
    case Activations::int8: return floats ? Activations::f32 : Activations::int8;
    case Activations::f32: return Activations::f32;
    case Activations::ternary:
      return error(StatusCode::unsupported, name(format),
                   " weights take f32 or int8 activations, not ternary ones");
  }
  return invalid_argument("there is no kind of activations numbered ",
                          static_cast<int>(options.activations));
}

inline Status wrong_format(Format compiled, Format given) {
  return invalid_argument("matmul<", name(compiled), "> was given ", name(given), " weights");
}

inline Result<KernelInfo> describe_kernel(const Context& context, std::size_t m, std::size_t k,
                                          Format format, Storage storage,
                                          const MatmulOptions& options) {
  if (const auto state = checked_state(context); !state.ok()) return state.status();
  if (Status shape = check_shape("X", m, k, max_cols); !shape.ok()) return shape;
  const auto activations = checked_activations(format, options);
  if (!activations.ok()) return activations.status();
  const Isa isa = isa_for_tokens(context.isa(), m);
  const std::size_t most_streamed =
      *activations == Activations::int8
          ? most_streamed_codes(has_wide_dots(isa), storage != Storage::plain)
          : most_streamed_floats;
  return KernelInfo{isa, *activations, m <= most_streamed ? "streaming" : "blocked"};
}

inline Result<Operands> checked_operands(BatchView<const float> x, const WeightsView& w,
                                         BatchView<float> y) {
  const auto w_rows = checked_rows(w);
  if (!w_rows.ok()) return w_rows.status();
  const auto sides = checked_sides(x, w.rows, w.cols, y);
  if (!sides.ok()) return sides.status();
  if (overlap(*w_rows, sides->y)) return invalid_argument("Y overlaps W");
  return Operands{sides->x, {*w_rows, w.cols, total_scale(w, *w_rows)}, sides->y};
}

}  // namespace bitmill::detail
