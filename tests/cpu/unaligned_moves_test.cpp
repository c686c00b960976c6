// Debian's MinGW is patched to emit no aligned vector move, so this test writes its own.

#include <array>

#include "bitmill/cpu/kernels/catalog.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::unaligned_moves_test {
namespace {

TEST(UnalignedMoves, StandInForAlignedOnes) {
  if (supported_isas().size() == 1) GTEST_SKIP() << "this machine does not run avx2";
  alignas(32) std::array<char, 128> bytes{};
  bytes[16] = 7;
  __asm__ volatile("vmovdqa 16(%0), %%ymm0\n vmovaps %%ymm0, 80(%0)"
                   :
                   : "r"(bytes.data())
                   : "xmm0", "memory");
  EXPECT_EQ(bytes[80], 7);
}

}  // namespace
}  // namespace bitmill::support::unaligned_moves_test
