#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "cpu/reference.hpp"
#include "support/compiled_formats.hpp"
#include "support/guarded_buffer.hpp"
#include "support/random_data.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support {

inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
inline constexpr std::array both_activations{Activations::int8, Activations::f32};

/// A test of one format on one instruction set.
class KernelFixture : public OnIsa,
                      public testing::WithParamInterface<std::tuple<FormatInfo, Isa>> {
 public:
  static auto cases() {
    return testing::Combine(testing::ValuesIn(compiled_formats()), all_isas());
  }

  static std::string label(const testing::TestParamInfo<ParamType>& param) {
    return std::string(std::get<0>(param.param).name)
        .append("_")
        .append(name(std::get<1>(param.param)));
  }

 protected:
  void SetUp() override { start(isa()); }

  static FormatInfo info() { return std::get<0>(GetParam()); }
  static Isa isa() { return std::get<1>(GetParam()); }

  /// The least K that the format allows from `cols` up.
  static std::size_t fit(std::size_t cols) { return detail::round_up(cols, info().block_weights); }

  std::vector<float> product(MatrixView<const float> x, const WeightsView& w,
                             Activations activations) {
    std::vector<float> y(x.rows * w.rows, not_a_number);
    EXPECT_TRUE(succeeded(matmul(context(), x, w, {y.data(), x.rows, w.rows}, {activations})));
    expect_same_when_packed(context(), detail::as_batch(x), w, activations, y);
    return y;
  }

  /// In each layout that the format has, and in memory that ends at a guard page.
  static void expect_same_when_packed(Context& on, BatchView<const float> x, const WeightsView& w,
                                      Activations activations, const std::vector<float>& y,
                                      std::size_t misalignment = 0) {
    for (const bool expand : {false, true}) {
      const std::size_t size = *packed_bytes(w, {expand});
      if (expand && size == *packed_bytes(w)) return;
      const GuardedBuffer memory(std::vector<std::byte>(size), Guard::after, misalignment);
      const auto packed = pack_into(w, memory.bytes(), {expand});
      ASSERT_OK(packed.status());
      std::vector<float> again(y.size(), -1.0F);
      ASSERT_OK(matmul(on, x, *packed, {again.data(), x.batch, x.seq, w.rows}, {activations}));
      EXPECT_EQ(std::memcmp(again.data(), y.data(), y.size() * sizeof(float)), 0)
          << (expand ? "expanded" : "packed");
    }
  }

  /// Tuned kernels equal the reference. The portable ones, which may lack a fused multiply-add,
  /// come within rounding of it. All are near the product with the dequantized weights.
  static testing::AssertionResult agrees(std::span<const float> y,
                                         std::span<const reference::Element> expected) {
    if (y.size() != expected.size()) return testing::AssertionFailure() << "sizes differ";
    for (std::size_t i = 0; i < y.size(); ++i) {
      const reference::Element& e = expected[i];
      const double slack = 2e-6 * e.magnitude;
      const bool same =
          isa() == Isa::portable ? std::abs(double{y[i]} - e.bits) <= slack : y[i] == e.bits;
      if (!same || !(std::abs(y[i] - e.exact) <= e.rounding + slack)) {
        return testing::AssertionFailure()
               << "element " << i << " is " << y[i] << "; the reference has " << e.bits
               << ", and exactly it is " << e.exact;
      }
    }
    return testing::AssertionSuccess();
  }

  /// Checks these kinds of activations, on all of X and on its first row, which has its own kernel.
  void expect_reference(MatrixView<const float> x, const WeightsView& w,
                        std::span<const Activations> kinds = both_activations) {
    for (const Activations activations : kinds) {
      SCOPED_TRACE(testing::Message()
                   << name(activations) << ' ' << x.rows << 'x' << w.rows << 'x' << w.cols);
      const auto expected = reference::multiply(x, w, activations);
      EXPECT_TRUE(agrees(product(x, w, activations), expected));
      EXPECT_TRUE(
          agrees(product({x.data, 1, x.cols}, w, activations), std::span(expected).first(w.rows)));
    }
  }
};

}  // namespace bitmill::support
