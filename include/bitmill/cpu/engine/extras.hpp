// All that may happen to a finished sum besides being stored as a float.
#pragma once

#include <algorithm>
#include <cstddef>

#include "bitmill/core/any_view.hpp"
#include "bitmill/cpu/epilogue.hpp"
#include "bitmill/cpu/xsimd.hpp"

namespace bitmill::detail {

struct Extras {
  Element element = Element::f32;
  float scale = 1;
  const std::byte* bias = nullptr;  ///< A float for each row of W.
  bool accumulate = false;
  InputRows gates{};  ///< Where it has data: the gate's sums, through `gate_window`.
  Window gate_window{};

  bool none() const {
    return element == Element::f32 && scale == 1 && !bias && !accumulate && !gates.data;
  }
};

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Every sum goes through the same vector code, however few there are, which keeps its bits from
/// depending on how the product was cut up.
inline void finish_sums(const Extras& extras, const Sums& sums, std::byte* row) {
  using Batch = xsimd::batch<float>;
  const std::size_t size = size_of(extras.element);
  for (std::size_t done = 0; done < sums.count; done += Batch::size) {
    const std::size_t count = (std::min)(sums.count - done, std::size_t{Batch::size});
    const std::size_t first = sums.first + done * sums.step;
    const auto load = [count](Element element, const void* from, std::size_t step) {
      if (element == Element::f32 && step == sizeof(float) && count == Batch::size)
        return Batch(read<Batch::register_type>(from));
      float lanes[Batch::size] = {};
      read_floats(element, static_cast<const std::byte*>(from), step, count, lanes);
      return Batch::load_unaligned(lanes);
    };
    const auto load_floats = [&](const std::byte* floats, std::size_t index) {
      return load(Element::f32, floats + index * sizeof(float), sums.step * sizeof(float));
    };

    Batch value = load(Element::f32, sums.values + done, sizeof(float)) * sums.scale;
    if (extras.gates.data) {
      const Batch gate = load_floats(extras.gates[extras.gate_window.first_row + sums.token],
                                     extras.gate_window.first_col + first);
      value *= gate / (1.0F + xsimd::exp(-gate));
    }
    value *= extras.scale;
    if (extras.bias) value += load_floats(extras.bias, first);
    std::byte* const y = row + first * size;
    if (extras.accumulate) value += load(extras.element, y, sums.step * size);

    if (extras.element == Element::f32 && sums.step == 1 && count == Batch::size) {
      write(y, value.data);
    } else {
      float lanes[Batch::size];
      value.store_unaligned(lanes);
      write_floats(extras.element, lanes, count, y, sums.step * size);
    }
  }
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
