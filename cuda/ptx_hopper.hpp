// The instructions that only code for sm_90a uses: bulk copies and wgmma. Elsewhere they trap.
#pragma once

#include "ptx.hpp"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define BITMILL_HAS_WGMMA 1
#define BITMILL_ON_HOPPER(...) asm volatile(__VA_ARGS__)
#else
#define BITMILL_HAS_WGMMA 0
#define BITMILL_ON_HOPPER(...) trap()
#endif

namespace bitmill::detail::cu::ptx {

/// Describes to wgmma 32 bytes of each of some rows of shared memory. The rows are 128 bytes long,
/// start at a multiple of 1024 bytes, and lie as swizzled<128>() says.
BITMILL_DEVICE std::uint64_t describe_rows(const void* first) {
  constexpr std::uint64_t swizzle_128 = std::uint64_t{1} << 62;
  constexpr std::uint64_t eight_rows = std::uint64_t{1024 / 16} << 32;
  return swizzle_128 | eight_rows | (shared_address(first) / 16);
}

#ifdef __CUDACC__

BITMILL_DEVICE constexpr bool has_wgmma() { return BITMILL_HAS_WGMMA; }

// A landing is an mbarrier: eight bytes of shared memory whose phase flips as a bulk copy ends.

/// The block must pass a barrier before it uses the landing.
BITMILL_DEVICE void prepare_landing(void* landing) {
  BITMILL_ON_HOPPER("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;" ::"r"(
                        shared_address(landing))
                    : "memory");
}

/// One thread starts a copy from global to shared memory. All is in multiples of 16 bytes.
BITMILL_DEVICE void copy_bulk(void* to, const void* from, unsigned bytes, void* landing) {
  BITMILL_ON_HOPPER(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(shared_address(landing))
      : "memory");
}

/// Waits for a landing's first, third, ... copy if `parity` is 0, and for the others if it is 1.
BITMILL_DEVICE void wait_landing(void* landing, unsigned parity) {
  BITMILL_ON_HOPPER(
      "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "@!done bra again;}" ::"r"(shared_address(landing)),
      "r"(parity)
      : "memory");
}

/// Counts a word of shared memory up, and returns true as it goes from `last` back to 0.
BITMILL_DEVICE bool count_around(void* word, unsigned last) {
  return atomicInc(static_cast<u32*>(word), last) == last;
}

// wgmma: four warps add A · Bᵀ to their sums, for 16 rows of A each, of 16 halves. A and each eight
// columns of the sums lie in registers as for mma_f16. It runs on after it is issued, so until
// wait_wgmma() nothing may touch the sums, A or B.

/// Keeps the compiler from moving work on these registers across this place.
template <std::size_t N>
BITMILL_DEVICE void pin(Vec<float, 4> (&sums)[N]) {
  BITMILL_DEVICE_UNROLL
  for (auto& c : sums) asm volatile("" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])::"memory");
}

template <std::size_t N>
BITMILL_DEVICE void pin(Vec<u32, 4> (&operands)[N]) {
  BITMILL_DEVICE_UNROLL
  for (auto& a : operands) asm volatile("" : "+r"(a[0]), "+r"(a[1]), "+r"(a[2]), "+r"(a[3]));
}

/// Opens a group of wgmma, whose registers have all been written.
BITMILL_DEVICE void begin_wgmma() { BITMILL_ON_HOPPER("wgmma.fence.sync.aligned;" ::: "memory"); }
BITMILL_DEVICE void commit_wgmma() {
  BITMILL_ON_HOPPER("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the last `Pending` groups.
template <unsigned Pending>
BITMILL_DEVICE void wait_wgmma() {
  BITMILL_ON_HOPPER("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// clang-format off
#define BITMILL_NAMES_2 "%0,%1,%2,%3,%4,%5,%6,%7"
#define BITMILL_NAMES_4 BITMILL_NAMES_2 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define BITMILL_TEN(t) ",%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define BITMILL_NAMES_8 BITMILL_NAMES_4 ",%16,%17,%18,%19" BITMILL_TEN(2) ",%30,%31"
#define BITMILL_NAMES_16 BITMILL_NAMES_8 ",%32,%33,%34,%35,%36,%37,%38,%39" BITMILL_TEN(4) BITMILL_TEN(5) ",%60,%61,%62,%63"
#define BITMILL_NAMES_32 BITMILL_NAMES_16 ",%64,%65,%66,%67,%68,%69" BITMILL_TEN(7) BITMILL_TEN(8) BITMILL_TEN(9) \
  BITMILL_TEN(10) BITMILL_TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127"
#define BITMILL_SUMS_1(j) "+f"(c[j][0]), "+f"(c[j][1]), "+f"(c[j][2]), "+f"(c[j][3])
#define BITMILL_SUMS_2(j) BITMILL_SUMS_1(j), BITMILL_SUMS_1(j + 1)
#define BITMILL_SUMS_4(j) BITMILL_SUMS_2(j), BITMILL_SUMS_2(j + 2)
#define BITMILL_SUMS_8(j) BITMILL_SUMS_4(j), BITMILL_SUMS_4(j + 4)
#define BITMILL_SUMS_16(j) BITMILL_SUMS_8(j), BITMILL_SUMS_8(j + 8)
#define BITMILL_SUMS_32(j) BITMILL_SUMS_16(j), BITMILL_SUMS_16(j + 16)

/// `b` is from describe_rows(), for eight rows to each fragment of `c`.
#define BITMILL_WGMMA(fragments, rows, inputs)                                                  \
  BITMILL_DEVICE void wgmma_f16(Vec<float, 4> (&c)[fragments], Vec<u32, 4> a, std::uint64_t b) { \
    BITMILL_ON_HOPPER("wgmma.mma_async.sync.aligned.m64n" #rows "k16.f32.f16.f16 {"             \
                      BITMILL_NAMES_##fragments "}, " inputs ", 1, 1, 1, 0;"                    \
                      : BITMILL_SUMS_##fragments(0)                                             \
                      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                    \
  }
BITMILL_WGMMA(2, 16, "{%8,%9,%10,%11}, %12")
BITMILL_WGMMA(4, 32, "{%16,%17,%18,%19}, %20")
BITMILL_WGMMA(8, 64, "{%32,%33,%34,%35}, %36")
BITMILL_WGMMA(16, 128, "{%64,%65,%66,%67}, %68")
BITMILL_WGMMA(32, 256, "{%128,%129,%130,%131}, %132")
// clang-format on

#endif

}  // namespace bitmill::detail::cu::ptx
