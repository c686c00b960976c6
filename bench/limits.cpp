#include "limits.hpp"

#include <benchmark/benchmark.h>

#include <array>
#include <cstring>
#include <memory>
#include "bitmill/cpu/kernels/catalog.hpp"
#include "bitmill/cpu/platform/thread_pool.hpp"

namespace BITMILL_DETAIL {

// Enough sums to hide the latency, as far as the registers allow, on codes that the compiler must
// believe to change.
#define BITMILL_DEFINE_PEAK(isa)                                                              \
  namespace isa {                                                                             \
  template <bool OfFloats>                                                                    \
  double multiply_in_registers(std::size_t rounds) {                                          \
    static const std::uint32_t x[4] = {0x01020304};                                           \
    Words codes = splat(0x3F010101U);                                                         \
    constexpr std::size_t count = lanes == 16 ? 20 : 10;                                      \
    Words sums[count] = {};                                                                   \
    Floats floats[count] = {};                                                                \
    Floats factor = as_floats(codes);                                                         \
    for (std::size_t round = 0; round < rounds; ++round) {                                    \
      BITMILL_UNROLL                                                                          \
      for (std::size_t i = 0; i < count; ++i) {                                               \
        if constexpr (OfFloats) {                                                             \
          factor = pinned(factor);                                                            \
          floats[i] = fma(factor, factor, floats[i]);                                         \
        } else {                                                                              \
          codes = pinned(codes);                                                              \
          sums[i] = Dot::add<false, count>(sums[i], codes, x, 0);                             \
        }                                                                                     \
      }                                                                                       \
    }                                                                                         \
    Words total = codes;                                                                      \
    BITMILL_UNROLL                                                                            \
    for (std::size_t i = 0; i < count; ++i) total = total + sums[i] + as_words(floats[i]);    \
    benchmark::DoNotOptimize(max_lane(total));                                                \
    return 2.0 * (OfFloats ? 1 : quad_weights) * lanes * count * static_cast<double>(rounds); \
  }                                                                                           \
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

}  // namespace BITMILL_DETAIL

namespace bitmill::bench {
namespace {

/// Shares out `count` items as a product does, so that one slow thread does not set the limit.
template <class Work>
Pass shared_out(std::size_t count, Work work) {
  const auto pool = std::make_shared<detail::ThreadPool>();
  const bool started = pool->start(threads).ok();
  return [=] {
    if (started)
      pool->for_ranges(count, [&](std::size_t begin, std::size_t end, auto) { work(begin, end); });
    return started;
  };
}

constexpr std::size_t read_item = 16 * 257 * detail::cache_line;  // odd, to keep streams apart
constexpr std::size_t read_items = streamed_bytes / read_item;

template <std::size_t Streams>
Pass read_pass(const std::shared_ptr<detail::Buffer>& memory, std::size_t lookahead) {
  return shared_out(read_items, [=](std::size_t begin, std::size_t end) {
    const std::size_t length = (end - begin) * read_item / Streams;
    const std::byte* const start = memory->data() + begin * read_item;
    std::uint64_t sum = 0;
    for (std::size_t at = 0; at < length; at += detail::cache_line) {
      BITMILL_UNROLL
      for (std::size_t stream = 0; stream < Streams; ++stream) {
        const std::byte* line = start + stream * length + at;
        if (lookahead != 0) detail::prefetch<1>(reinterpret_cast<std::uintptr_t>(line) + lookahead);
        sum += detail::read<std::uint64_t>(line);
      }
    }
    benchmark::DoNotOptimize(sum);
  });
}

template <bool OfFloats>
auto peak_loop(Isa isa) {
  switch (isa) {
#if BITMILL_X86_64
    case Isa::avx2: return detail::avx2::multiply_in_registers<OfFloats>;
    case Isa::avx_vnni: return detail::avx2::vnni::multiply_in_registers<OfFloats>;
    case Isa::avx512: return detail::avx512::multiply_in_registers<OfFloats>;
    case Isa::avx512_vnni:
    case Isa::avx512_vpopcnt: return detail::avx512::vnni::multiply_in_registers<OfFloats>;
#elif BITMILL_AARCH64
    case Isa::neon: return detail::neon::multiply_in_registers<OfFloats>;
    case Isa::neon_dotprod:
    case Isa::neon_i8mm: return detail::neon::dotprod::multiply_in_registers<OfFloats>;
#endif
    default: return detail::portable::multiply_in_registers<OfFloats>;
  }
}

Limit peak(double (*loop)(std::size_t rounds)) {
  constexpr std::size_t items = 1000;
  constexpr std::size_t loops = 5000;
  return {shared_out(items,
                     [loop](std::size_t begin, std::size_t end) { loop((end - begin) * loops); }),
          loop(1) * loops * items};
}

}  // namespace

Limit memory_limit() {
  const auto memory = std::make_shared<detail::Buffer>();
  if (!memory->reserve(streamed_bytes).ok()) return {[] { return false; }, 0};
  std::memset(memory->data(), 1, streamed_bytes);

  // Which way is fastest differs between CPUs. The passes alternate, and the best counts.
  return {[passes = std::array{read_pass<2>(memory, 2048), read_pass<4>(memory, 0),
                               read_pass<4>(memory, 1024), read_pass<16>(memory, 0),
                               read_pass<16>(memory, 512)},
           turn = std::size_t{0}]() mutable { return passes[turn++ % passes.size()](); },
          read_items * read_item};
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): std::function frees what it holds

Limit integer_limit(Isa isa) { return peak(peak_loop<false>(isa)); }
Limit float_limit(Isa isa) { return peak(peak_loop<true>(isa)); }

}  // namespace bitmill::bench
