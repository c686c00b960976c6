#include "limits.hpp"

#include <benchmark/benchmark.h>

#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "bitmill/cpu/targets.hpp"

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

// Ten sums, as in a kernel, on codes that the compiler must believe to change.
#define BITMILL_DEFINE_PEAK(isa)                                          \
  namespace isa {                                                         \
  double multiply_in_registers(std::size_t rounds) {                      \
    static const std::uint32_t x[4] = {0x01020304};                       \
    Words codes = splat(0x01010101U);                                     \
    Words sums[10] = {};                                                  \
    for (std::size_t round = 0; round < rounds; ++round) {                \
      BITMILL_UNROLL                                                      \
      for (Words & sum : sums) {                                          \
        codes = pinned(codes);                                            \
        sum = Dot::add<false>(sum, codes, x, 0);                          \
      }                                                                   \
    }                                                                     \
    Words total = codes;                                                  \
    BITMILL_UNROLL                                                        \
    for (const Words& sum : sums) total = total + sum;                    \
    benchmark::DoNotOptimize(max_lane(total));                            \
    return 2.0 * step_weights * lanes * 10 * static_cast<double>(rounds); \
  }                                                                       \
  }

BITMILL_DEFINE_PEAK(portable)
#if BITMILL_X86_64
BITMILL_TARGET_BEGIN("avx2,fma,f16c")
BITMILL_DEFINE_PEAK(avx2)
BITMILL_TARGET_END
BITMILL_TARGET_BEGIN("avx2,fma,f16c,avxvnni")
BITMILL_DEFINE_PEAK(avx2::vnni)
BITMILL_TARGET_END
BITMILL_AVX512_WARNINGS_OFF
BITMILL_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
BITMILL_DEFINE_PEAK(avx512)
BITMILL_TARGET_END
BITMILL_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
BITMILL_DEFINE_PEAK(avx512::vnni)
BITMILL_TARGET_END
BITMILL_AVX512_WARNINGS_ON
#elif BITMILL_AARCH64
BITMILL_DEFINE_PEAK(neon)
BITMILL_DEFINE_PEAK(neon::dotprod)
#endif

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail

namespace bitmill::bench {
namespace {

template <class Work>
Pass on_every_thread(Work work) {
  return [work] {
    std::vector<std::jthread> others;
    for (std::size_t thread = 1; thread < threads; ++thread) others.emplace_back(work, thread);
    work(std::size_t{0});
    return true;
  };
}

auto peak_loop(Isa isa) {
  switch (isa) {
#if BITMILL_X86_64
    case Isa::avx2: return detail::avx2::multiply_in_registers;
    case Isa::avx_vnni: return detail::avx2::vnni::multiply_in_registers;
    case Isa::avx512: return detail::avx512::multiply_in_registers;
    case Isa::avx512_vnni:
    case Isa::avx512_vpopcnt: return detail::avx512::vnni::multiply_in_registers;
#elif BITMILL_AARCH64
    case Isa::neon: return detail::neon::multiply_in_registers;
    case Isa::neon_dotprod:
    case Isa::neon_i8mm: return detail::neon::dotprod::multiply_in_registers;
#endif
    default: return detail::portable::multiply_in_registers;
  }
}

}  // namespace

Limit memory_limit() {
  constexpr std::size_t streams = 4;
  constexpr std::size_t length = streamed_bytes / threads / streams;
  const auto memory = std::make_shared<detail::Buffer>();
  if (!memory->reserve(streamed_bytes).ok()) return {[] { return false; }, 0};
  std::memset(memory->data(), 1, streamed_bytes);

  const auto read_lines = [memory](std::size_t thread) {
    const std::byte* const start = memory->data() + thread * streams * length;
    std::uint64_t sum = 0;
    for (std::size_t at = 0; at < length; at += detail::cache_line) {
      for (std::size_t stream = 0; stream < streams; ++stream) {
        const std::byte* line = start + stream * length + at;
        detail::prefetch<1>(reinterpret_cast<std::uintptr_t>(line) + 1024);
        sum += detail::read<std::uint64_t>(line);
      }
    }
    benchmark::DoNotOptimize(sum);
  };
  return {on_every_thread(read_lines), streamed_bytes};
}

Limit integer_limit(Isa isa) {
  constexpr std::size_t loops = 10'000'000;
  const auto loop = peak_loop(isa);
  return {on_every_thread([loop](std::size_t) { loop(loops); }), loop(1) * loops * threads};
}

}  // namespace bitmill::bench
