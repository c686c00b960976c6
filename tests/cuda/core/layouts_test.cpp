// The harness's idea of which lane holds what, against the layouts that CuTe publishes.
#include <gtest/gtest.h>

#include <cute/tensor.hpp>
// These need the one above.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <cute/atom/mma_traits_sm90_gmma.hpp>

#include "cuda/harness/hopper_models.hpp"
#include "cuda/harness/warp_models.hpp"

namespace bitmill::harness {
namespace {

/// CuTe maps a lane and one of its values to an index into a column-major matrix of `rows`.
template <class Layout, class CellOf>
void expect_layout(unsigned rows, unsigned values_a_register, CellOf cell_of) {
  const unsigned values = cute::size<1>(Layout());
  for (unsigned lane = 0; lane < 32; ++lane) {
    for (unsigned value = 0; value < values; ++value) {
      const Cell cell = cell_of(lane, value / values_a_register);
      const unsigned col = cell.col * values_a_register + value % values_a_register;
      ASSERT_EQ(Layout()(lane, value), cell.row + col * rows) << lane << ' ' << value;
    }
  }
}

template <class Operation>
class MmaLayouts : public testing::Test {};

using Operations =
    testing::Types<cute::SM80_16x8x16_F32BF16BF16F32_TN, cute::SM80_16x8x16_F32F16F16F32_TN,
                   cute::SM80_16x8x8_F32TF32TF32F32_TN, cute::SM80_16x8x32_S32S8S8S32_TN,
                   cute::SM80_16x8x16_S32U8S8S32_TN, cute::SM80_16x8x256_S32U1U1S32_TN_ANDPOPC,
                   cute::SM75_16x8x8_F32F16F16F32_TN, cute::SM75_8x8x16_S32S8S8S32_TN>;
TYPED_TEST_SUITE(MmaLayouts, Operations, );

TYPED_TEST(MmaLayouts, MatchCute) {
  using Traits = cute::MMA_Traits<TypeParam>;
  constexpr unsigned rows = cute::size<0>(typename Traits::Shape_MNK());
  constexpr unsigned packed = 32 / cute::sizeof_bits_v<typename Traits::ValTypeA>;
  expect_layout<typename Traits::ALayout>(
      rows, packed, [](unsigned lane, unsigned i) { return a_cell(lane, i, rows / 8); });
  expect_layout<typename Traits::BLayout>(8, packed, b_cell);
  expect_layout<typename Traits::CLayout>(rows, 1, c_cell);
}

TEST(WgmmaLayouts, AreThoseOfAnMmaForEachWarpAndEightColumns) {
  using Traits = cute::MMA_Traits<
      cute::SM90_64x16x16_F32F16F16_RS<cute::GMMA::Major::K, cute::GMMA::Major::K>>;
  for (unsigned thread = 0; thread < 128; ++thread) {
    const unsigned top = thread / 32 * 16;
    for (unsigned value = 0; value < 8; ++value) {
      const Cell a = a_cell(thread % 32, value / 2, 2);
      const Cell c = c_cell(thread % 32, value % 4);
      ASSERT_EQ(Traits::ALayout()(thread, value), top + a.row + (2 * a.col + value % 2) * 64);
      ASSERT_EQ(Traits::CLayout()(thread, value), top + c.row + (value / 4 * 8 + c.col) * 64);
    }
  }
}

TEST(WgmmaLayouts, DescriptorsHaveTheFieldsOfCute) {
  cute::GmmaDescriptor descriptor;
  descriptor.bitfield.start_address_ = 3072 / 16;
  descriptor.bitfield.stride_byte_offset_ = 1024 / 16;
  descriptor.bitfield.layout_type_ = static_cast<std::uint8_t>(cute::GMMA::LayoutType::B128);
  const auto layout = cute::GMMA::Layout_K_SW128_Atom_Bits();
  for (unsigned row = 0; row < 8; ++row) {
    for (unsigned chunk = 0; chunk < 8; ++chunk) {
      const std::size_t bytes = layout.layout_b()(row, 128 * chunk) / 8;
      EXPECT_EQ(described_chunk(descriptor.desc_ + chunk / 2 * 2, 8 + row, chunk % 2),
                3072 + 1024 + layout.layout_a()(bytes));
    }
  }
}

TEST(MatrixLoadLayout, MatchesCute) {
  using Traits = cute::Copy_Traits<cute::SM75_U32x4_LDSM_N>;  // it counts bits
  for (unsigned lane = 0; lane < 32; ++lane) {
    for (unsigned i = 0; i < 4; ++i) {
      const auto [row, word] = matrix_cell(lane, i);
      EXPECT_EQ(Traits::DstLayout()(lane, i * 32), Traits::SrcLayout()(row, word * 32));
    }
  }
}

}  // namespace
}  // namespace bitmill::harness
