// What a product with some weights runs on. Planning compiles no kernel, so which_kernel can read a
// plan as it is. A job then binds it to the kernel and the loops that it names.
#pragma once

#include <cstddef>
#include <string_view>

#include "bitmill/cpu/driver/parts.hpp"
#include "bitmill/cpu/driver/ternary/choice.hpp"
#include "bitmill/cpu/packing/operand.hpp"

namespace BITMILL_DETAIL {

/// What a plan depends on, besides the weights.
struct Setting {
  Isa isa = Isa::portable;
  const Tuning* tuning = nullptr;
  std::size_t threads = 1;
  MatmulOptions options{};
  std::size_t tokens = 0;   ///< The rows of X that are rounded together.
  std::size_t m = tokens;   ///< The rows that meet W. A token counts once for each of its experts.
  std::size_t experts = 1;  ///< How many matrices share those rows, and W's.
};

/// The tokens that meet some weights.
struct Tokens {
  Picked<const std::byte> floats;    ///< Where the kernel reads floats.
  Picked<const std::byte> prepared;  ///< What its TokenLayout has written.
};

struct Plan;

/// A loop nest around a kind of kernel.
struct Loops {
  /// Cuts up the product of some tokens with `n` of the rows. Neither number is 0.
  Parts (*cut)(const Plan& plan, TokenCount tokens, std::size_t n);
  /// Computes any region of it, with `parts.thread_bytes()` of scratch memory.
  void (*run)(const Plan& plan, const Parts& parts, const Tokens& x, Region region,
              const Output& out, std::byte* scratch);
};

inline constexpr TokenLayout plain_floats{};

struct Plan {
  Operand w;
  Isa isa = Isa::portable;
  const Tuning* tuning = nullptr;
  std::size_t threads = 1;
  MatmulOptions options{};  ///< What applies to these weights is no longer `automatic`.

  std::uint64_t transform = 0;  ///< The hash of that of W.

  // Binding sets these.
  const Loops* loops = nullptr;
  const TokenLayout* x = &plain_floats;
  const BlockKernel* block_kernel = nullptr;
  const TritKernel* trit_kernel = nullptr;

  std::size_t streaming_limit() const {
    return detail::streaming_limit(*tuning, isa, options.activations, w.storage);
  }
  bool keeps_outliers() const { return options.activations == Activations::int8_outliers; }
  bool streams(std::size_t m) const { return m <= streaming_limit(); }

  std::string_view method(std::size_t m) const {
    return w.trits ? name(options.ternary_kernel) : streams(m) ? "streaming" : "blocked";
  }
};

inline Result<Activations> choose_activations(const Operand& w, Activations asked, Isa isa) {
  if (name(asked) == "unknown")
    return invalid_argument("there is no kind of activations numbered ", static_cast<int>(asked));
  if (asked == Activations::bf16) {
    if (w.format == Format::BF16 && has_bfloat_dots(isa)) return asked;
    asked = Activations::automatic;
  }
  if (w.trits) return asked == Activations::automatic ? Activations::f32 : asked;
  if (asked == Activations::ternary) {
    return error(StatusCode::unsupported, name(w.format),
                 " weights take f32 or int8 activations, not ternary ones");
  }
  if (!format_info(w.format)->rounds_x) return Activations::f32;
  return asked == Activations::automatic ? Activations::int8_outliers : asked;
}

inline Status make_plan(const Result<Operand>& w, const Setting& setting, Plan& plan) {
  if (!w.ok()) return w.status();
  plan = {*w, setting.isa, setting.tuning, setting.threads, setting.options, hash_of(w->transform)};
  const auto activations = choose_activations(*w, setting.options.activations, setting.isa);
  if (!activations.ok()) return activations.status();
  plan.options.activations = *activations;
  if (!w->trits) {
    plan.isa = isa_for_tokens(setting.isa, setting.tokens);
    return {};
  }
  const auto kernel =
      choose_ternary_kernel(*w->trits, plan.options, plan.isa, setting.tuning->ternary,
                            ceil_div(setting.m, setting.experts), w->rows / setting.experts);
  if (kernel.ok()) plan.options.ternary_kernel = *kernel;
  return kernel.status();
}

/// The product over no columns, which needs no kernel.
inline constexpr Loops zero_loops{
    .cut =
        [](const Plan&, TokenCount tokens, std::size_t n) {
          return Parts{{.mc = 1, .rows_per_item = least_item}, tokens.m, n};
        },
    .run =
        [](const Plan&, const Parts&, const Tokens&, Region region, const Output& out, std::byte*) {
          for (std::size_t token = region.tokens.begin; token < region.tokens.end; ++token)
            std::fill_n(out.at(token, region.rows.begin), region.rows.size() * sizeof(float),
                        std::byte{});
        }};

}  // namespace BITMILL_DETAIL
