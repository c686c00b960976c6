// AVX-512 VNNI with a population count, which only the popcount kernel has a use for.
#pragma once

#include "bitmill/cpu/isa/avx512_vnni.hpp"

BITMILL_AVX512_WARNINGS_OFF
BITMILL_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vpopcntdq")
namespace BITMILL_DETAIL::avx512::vpopcnt {

/// Like avx512::multiply_bits. Counting a word's carries at once takes no more operations than
/// adding them to further digits would, and leaves the registers to more tokens.
template <std::size_t Tokens>
void count_products(const CellList& bundle, const std::byte* panel, const std::byte* const* tokens,
                    float* sums) {
  const auto* w = reinterpret_cast<const BitCell*>(panel);
  const auto x = read<std::array<const BitWord*, Tokens>>(tokens);
  const std::size_t count = bundle.count;
  Words ones[Tokens];
  Words twos[Tokens];
  BITMILL_UNROLL
  for (std::size_t t = 0; t < Tokens; ++t) ones[t] = twos[t] = splat(0U);
  for (std::size_t i = 0; i < count; i += 2) {
    prefetch_for(bundle, i);
    prefetch_for(bundle, i + 1);
    const BitCell cells[2] = {{{pinned(w[i].zero[0])}, {pinned(w[i].plus[0])}},
                              {{pinned(w[i + 1].zero[0])}, {pinned(w[i + 1].plus[0])}}};
    BITMILL_UNROLL
    for (std::size_t step = 0; step < 2 * Tokens; ++step) {
      const std::size_t t = step / 2, j = step % 2;
      const Words carry = add_word(ones[t], cells[j], 0, x[t][i + j]);
      twos[t] = pinned(twos[t] + Words{_mm512_popcnt_epi32(carry.v)});
    }
  }
  const Words trits = splat(static_cast<std::uint32_t>(count * word_trits));
  BITMILL_UNROLL
  for (std::size_t t = 0; t < Tokens; ++t)
    add_to(sums + t * bundle_rows, (twos[t] << 1) + Words{_mm512_popcnt_epi32(ones[t].v)} - trits);
}

template <std::size_t... T>
constexpr TritKernel make_counting_kernels(std::index_sequence<T...>) {
  return {.x = trit_words_layout<BitWord>,
          .from_panel = {bundle_rows, {T...}, {count_products<T>...}},
          .decode = decode_bits<false>,
          .panel_cell_bytes = sizeof(BitCell)};
}

struct Target : vnni::Target {
  template <TernaryKernel Kernel>
  static const TritKernel& trit_kernels(Activations activations) {
    if constexpr (Kernel == TernaryKernel::popcount) {
      static constexpr TritKernel bits =
          make_counting_kernels(Later<std::index_sequence<1, 2, 4, 8>, Kernel>());
      return bits;
    }
    return vnni::Target::trit_kernels<Kernel>(activations);
  }
};

}  // namespace BITMILL_DETAIL::avx512::vpopcnt
BITMILL_TARGET_END
BITMILL_AVX512_WARNINGS_ON
