// Prints a hash of what every stage of an epilogue makes of some sums. It is built with several
// sets of flags, and all must print the same.

#include <bit>
#include <bitmill/cpu/driver/epilogue.hpp>
#include <cstdio>
#include <random>
#include <vector>

int main() {
  using namespace bitmill;
  using namespace bitmill::detail;
  constexpr std::size_t n = 4099;
  std::mt19937 random(1);
  const auto draw = [&] {
    std::vector<float> values(n);
    for (float& value : values)
      value = static_cast<float>(static_cast<std::int32_t>(random())) * 0x1p-29F;
    return values;
  };
  const auto up = draw(), gate = draw(), scales = draw(), bias = draw();
  const std::int32_t ids[2] = {};

  std::uint64_t hash = 0;
  for (int f = 0; f <= static_cast<int>(Nonlinearity::clamped_silu); ++f) {
    for (const bool gated : {false, true}) {
      auto y = draw();
      const Destination to{reinterpret_cast<std::byte*>(y.data()), Element::f32, true};
      finish_columns({{scales, bias}, {scales, bias}, gated, Nonlinearity{f}, 7, 0.3F, bias},
                     {up.data(), 0, 1}, {gate.data(), 0, 1}, 0, n, to);
      sum_experts({reinterpret_cast<const std::byte*>(up.data()), 2, 2000 * sizeof(float),
                   2000 * sizeof(float)},
                  reinterpret_cast<const std::byte*>(gate.data()),
                  reinterpret_cast<const std::byte*>(ids), to);
      for (const float value : y) hash = hash * 1'000'003 + std::bit_cast<std::uint32_t>(value);
    }
  }
  std::printf("%016llx\n", static_cast<unsigned long long>(hash));
}
