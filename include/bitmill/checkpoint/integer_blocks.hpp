// Choosing the smallest blocks that hold a layer of integers exactly.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "bitmill/checkpoint/blocks.hpp"
#include "bitmill/core/multiply_add.hpp"

namespace bitmill::detail::checkpoint {

template <class Holds>
bool holds_for_every_group(const Layer& layer, const Holds& holds) {
  const std::size_t groups = layer.groups();
  for (std::size_t row = 0; row < layer.all_rows(); ++row) {
    for (std::size_t group = 0; group < groups; ++group) {
      if (!holds(row, group)) return false;
    }
  }
  return true;
}

/// A power of two that makes every scale and bias a half, if there is one. Scales in BF16 have
/// fewer digits than a half, but often lie below its range.
inline std::optional<float> lift_to_halves(const Layer& layer) {
  const auto holds_for_all = [&](const auto& holds) {
    return holds_for_every_group(layer, [&](std::size_t row, std::size_t group) {
      return holds(layer.scale(row, group)) && (!layer.bias || holds(layer.bias(row, group)));
    });
  };
  const auto fit = [&](float lift) {
    return holds_for_all(
        [=](float value) { return half_to_float(float_to_half(value * lift)) / lift == value; });
  };
  if (fit(1)) return 1.0F;
  float largest = 0;
  holds_for_all([&](float value) { return largest = (std::max)(largest, std::abs(value)), true; });
  const float lift = std::ldexp(1.0F, std::clamp(14 - std::ilogb(largest), -64, 64));
  return fit(lift) ? std::optional(lift) : std::nullopt;
}

inline std::optional<Format> affine_format(std::size_t bits, std::size_t length) {
  const std::string wanted =
      std::string{'A', static_cast<char>('0' + bits), '_'} + std::to_string(length);
  for (const FormatInfo& info : formats()) {
    if (info.name == wanted) return info.format;
  }
  return {};
}

inline Status write_float_scales(const Layer& layer, Converted& out) {
  return write_blocks(layer, Format::A8_F32, out,
                      [&](Place at, const std::uint8_t* codes, std::byte* to) {
                        const float scale = layer.scale(at.row, at.group);
                        const int zero = layer.zero ? layer.zero(at.row, at.group) : 0,
                                  taken = layer.bits == 8 ? 128 : zero;
                        const float bias = layer.bias ? layer.bias(at.row, at.group) : 0;
                        write(to, scale);
                        write(to + 4, multiply_add(scale, static_cast<float>(taken - zero), bias));
                        write_signed(codes, 32, taken, to + 8);
                      });
}

/// K and the group are multiples of 32.
inline Status write_integers(const Layer& layer, Converted& out) {
  const std::optional<float> lift = lift_to_halves(layer);
  if (!lift) return write_float_scales(layer, out);
  out.view.scale /= *lift;
  const auto half = [&](const Layer::ByGroup<float>& of, Place at) {
    return float_to_half(of(at.row, at.group) * *lift);
  };

  std::size_t length = 128;
  while (layer.cols % length != 0 || layer.group % length != 0 ||
         !affine_format(layer.bits, length))
    length /= 2;
  const auto centred = [&](std::size_t row, std::size_t group) {
    return layer.zero(row, group) == 1 << (layer.bits - 1);
  };
  if (length == 32 && layer.bits % 4 == 0 && layer.zero && holds_for_every_group(layer, centred)) {
    return write_blocks(layer, layer.bits == 4 ? Format::Q4_0 : Format::Q8_0, out,
                        [&](Place at, const std::uint8_t* codes, std::byte* to) {
                          write(to, half(layer.scale, at));
                          layer.bits == 4 ? pair_nibbles(codes, 32, 32, to + 2)
                                          : write_signed(codes, 32, 128, to + 2);
                        });
  }

  constexpr std::array writers{write_planes<2>, write_planes<3>, write_planes<4>,
                               write_planes<5>, write_planes<6>, write_planes<8>};
  const auto write_codes = writers[(std::min<std::size_t>)(layer.bits - 2, 5)];
  return write_blocks(
      layer, *affine_format(layer.bits, length), out,
      [&](Place at, const std::uint8_t* codes, std::byte* to) {
        write(to, half(layer.scale, at));
        write(to + 2, layer.bias ? half(layer.bias, at)
                                 : static_cast<std::uint16_t>(
                                       scalar::zero_point_mark |
                                       static_cast<unsigned>(layer.zero(at.row, at.group))));
        write_codes(codes, length, to + 4);
      });
}

}  // namespace bitmill::detail::checkpoint
