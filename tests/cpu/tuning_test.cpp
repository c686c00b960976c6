#include "bitmill/cpu/driver/context_state.hpp"
#include "cpu/driver/fixture.hpp"

namespace bitmill::support::tuning_test {
namespace {

using detail::Tuning;
using detail::Vendor;

constexpr std::size_t kib = 1024;

TEST(Tuning, FollowsTheFamilyAndNotTheWidthOfItsVectors) {
  const auto name_of = [](Vendor vendor, unsigned family, bool avx512) {
    return detail::tuning_for({vendor, family, avx512, 1024 * kib}).name;
  };
  EXPECT_EQ(name_of(Vendor::amd, 0x17, false), "generic");
  EXPECT_EQ(name_of(Vendor::amd, 0x19, false), "zen3");
  EXPECT_EQ(name_of(Vendor::amd, 0x19, true), "zen4");
  EXPECT_EQ(name_of(Vendor::amd, 0x1A, true), "zen5");
  EXPECT_EQ(name_of(Vendor::amd, 0x1A, false), "zen3");
  EXPECT_EQ(name_of(Vendor::intel, 6, true), "skylake");
  EXPECT_EQ(detail::tuning_for({Vendor::intel, 6, true, 1280 * kib, true}).name, "icelake");
  EXPECT_EQ(name_of(Vendor::intel, 6, false), "generic");
  EXPECT_EQ(name_of(Vendor::other, 0, false), "generic");
}

TEST(Tuning, TakesSmallerBlocksForASmallCache) {
  const auto block_for = [](std::size_t l2_bytes) {
    return detail::tuning_for({Vendor::intel, 6, false, l2_bytes}).x_block_bytes;
  };
  EXPECT_EQ(block_for(256 * kib), 96 * kib);
  EXPECT_EQ(block_for(2048 * kib), detail::generic_tuning.x_block_bytes);
  EXPECT_EQ(block_for(0), detail::generic_tuning.x_block_bytes);
}

class Tunings : public EngineFixture {};

TEST_P(Tunings, ChangeNoBits) {
  std::vector<Tuning> all(detail::tunings.begin(), detail::tunings.end());
  all.push_back({.name = "far from any CPU",
                 .x_block_bytes = 16 * kib,
                 .max_mc = 7,
                 .rounded_nc = 32,
                 .float_nc = 64,
                 .streaming_kc = 256,
                 .wide_streams = 3,
                 .streaming = {2, 3, 5, 6}});
  for (const Kind kind : kinds) {
    const Layer layer(kind, 150, 768, 1);
    for (const std::size_t m : {1U, 6U, 30U}) {
      const Matrix x = spiky_matrix(m, 768, 2);
      const Matrix expected = layer.times(context(), x.view(), {Activations::int8_outliers});
      for (const Tuning& tuning : all) {
        detail::ContextAccess::state(context())->tuning = tuning;
        ASSERT_EQ(layer.times(context(), x.view(), {Activations::int8_outliers}).values,
                  expected.values)
            << tuning.name << ' ' << name(kind.format) << ' ' << m;
      }
      detail::ContextAccess::state(context())->tuning = detail::host_tuning();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Tunings, all_isas(), testing::PrintToStringParamName());

}  // namespace
}  // namespace bitmill::support::tuning_test
