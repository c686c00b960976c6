#include "bitmill/formats/registry.hpp"

#include "support/test_helpers.hpp"

namespace bitmill::support::registry_test {
namespace {

TEST(Registry, ListsEachFormatWithItsGgufId) {
  std::string list;
  for (const FormatInfo& info : formats()) {
    EXPECT_EQ(name(info.format), info.name);
    list += std::to_string(static_cast<int>(info.format))
                .append(":")
                .append(info.name)
                .append(info.can_quantize ? "*" : "")
                .append(info.takes_importance ? "+ " : " ");
  }
  EXPECT_EQ(
      list,
      "0:F32* 1:F16* 2:Q4_0*+ 3:Q4_1*+ 6:Q5_0*+ 7:Q5_1*+ 8:Q8_0* 9:Q8_1* 10:Q2_K*+ 11:Q3_K*+ "
      "12:Q4_K*+ 13:Q5_K*+ 14:Q6_K*+ 15:Q8_K* 16:IQ2_XXS 17:IQ2_XS 18:IQ3_XXS 19:IQ1_S "
      "20:IQ4_NL*+ 21:IQ3_S 22:IQ2_S 23:IQ4_XS*+ 29:IQ1_M 30:BF16* 34:TQ1_0* 35:TQ2_0* "
      "36:I2_S 39:MXFP4*+ 40:NVFP4 41:Q1_0* 42:Q2_0* 43:F8_E4M3 142:PQ2_0* 143:PTQ1_0 160:A2_32 "
      "161:A2_64 162:A2_128 163:A3_32 164:A3_64 165:A3_128 166:A4_32 167:A4_64 168:A4_128 "
      "169:A5_32 170:A5_64 171:A6_32 172:A6_64 173:A8_32 174:A8_64 175:A8_F32 176:F8_64 177:NF4 ");
}

TEST(Registry, KnowsNoOtherIds) {
  for (const std::uint32_t id : {4U, 200U, 0xFFFFFFFFU}) {
    EXPECT_FALSE(format_info(Format{id}).has_value());
    EXPECT_EQ(name(Format{id}), "unknown");
    EXPECT_TRUE(refused(row_bytes(Format{id}, 256).status(), {std::to_string(id)},
                        StatusCode::unsupported));
  }
}

TEST(Registry, SizesRows) {
  EXPECT_EQ(*row_bytes(Format::Q4_K, 512), 288U);
  EXPECT_TRUE(refused(row_bytes(Format::Q4_K, 288).status(), {"288", "256"}));
  EXPECT_TRUE(refused(row_bytes(Format::F32, SIZE_MAX).status(), {"does not fit"}));
}

}  // namespace
}  // namespace bitmill::support::registry_test
