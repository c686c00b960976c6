#include "bitmill/core/half.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace bitmill::detail::half_test {
namespace {

TEST(Half, EveryFiniteValueDecodesByTheDefinition) {
  for (std::uint16_t half = 0; half < 0x7C00; ++half) {
    const int exponent = half >> 10;
    const int fraction = half & 1023;
    const double value =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    ASSERT_EQ(half_to_float(half), value);
    ASSERT_EQ(half_to_float(half | 0x8000), -value);
    ASSERT_EQ(float_to_half(static_cast<float>(-value)), half | 0x8000);
  }
}

TEST(Half, RoundsToNearestWithTiesToEven) {
  for (std::uint16_t below = 0; below < 0x7C00; ++below) {
    const auto above = static_cast<std::uint16_t>(below + 1);
    const float tie =
        (half_to_float(below) + (above == 0x7C00 ? 65536.0F : half_to_float(above))) / 2;
    ASSERT_EQ(float_to_half(std::nextafter(tie, 0.0F)), below);
    ASSERT_EQ(float_to_half(tie), below % 2 == 0 ? below : above);
    ASSERT_EQ(float_to_half(std::nextafter(tie, INFINITY)), above);
  }
}

TEST(Half, KeepsNonFiniteValues) {
  EXPECT_EQ(half_to_float(0xFC00), -INFINITY);
  EXPECT_EQ(float_to_half(1e30F), 0x7C00);
  EXPECT_TRUE(std::isnan(half_to_float(float_to_half(NAN))));
}

TEST(Bfloat, RoundsTiesToEvenAndKeepsNaN) {
  EXPECT_EQ(float_to_bfloat(std::bit_cast<float>(0x3F80'8000U)), 0x3F80);
  EXPECT_EQ(float_to_bfloat(std::bit_cast<float>(0x3F81'8000U)), 0x3F82);
  EXPECT_TRUE(std::isnan(bfloat_to_float(float_to_bfloat(std::bit_cast<float>(0x7F80'0001U)))));
}

}  // namespace
}  // namespace bitmill::detail::half_test
