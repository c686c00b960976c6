// Applying an InputTransform to a row of X, and undoing it on a row of W.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/half.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/core/views.hpp"

namespace bitmill::detail {

/// An entry of InputTransform::columns.
struct SignedColumn {
  std::uint32_t col;
  std::uint32_t sign;  ///< The bit of a float.

  SignedColumn(const InputTransform& transform, std::size_t index) {
    const auto entry = read<std::int32_t>(transform.columns.data() + index);
    col = static_cast<std::uint32_t>(entry ^ (entry >> 31));
    sign = static_cast<std::uint32_t>(entry) & float_sign;
  }
};

inline Status check_transform(const InputTransform& transform, std::size_t cols) {
  const std::size_t run = transform.hadamard, count = transform.columns.size();
  if (run != 0 && (!std::has_single_bit(run) || cols % run != 0))
    return invalid_argument("a Hadamard transform of ", run,
                            " must be a power of two that divides ", cols);
  if (count == 0) return {};
  if (count != cols || transform.columns.data() == nullptr)
    return invalid_argument("W has ", cols, " columns, but its transform names ", count);
  std::uint32_t last = 0;
  for (std::size_t k = 0; k < cols; ++k) last = (std::max)(last, SignedColumn(transform, k).col);
  return last < cols ? Status()
                     : invalid_argument("the transform of W names column ", last, " of ", cols);
}

inline Status refuse_transform(const InputTransform& transform, const char* what) {
  if (transform.empty()) return {};
  return error(StatusCode::unsupported,
               "W has a transform of X, as activation order or a Hadamard "
               "rotation needs, so it cannot be ",
               what);
}

/// 0 for none, and otherwise most likely not the same for two that differ.
inline std::uint64_t hash_of(const InputTransform& transform) {
  if (transform.empty()) return 0;
  std::uint64_t sum = transform.hadamard;
  for (std::size_t k = 0; k < transform.columns.size(); ++k) {
    const std::uint64_t mixed =
        (k << 32 | read<std::uint32_t>(transform.columns.data() + k)) * 0x9E3779B97F4A7C15;
    sum += (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93;
  }
  return sum << 1 | 1;
}

/// It only adds, and then scales, so no compiler has a choice that could change a bit.
inline void hadamard(float* values, std::size_t cols, std::size_t run) {
  using Four = std::array<float, 4>;
  const auto stage = [&]<class Some>(Some, std::size_t half) {
    for (std::size_t first = 0; first < cols; first += 2 * half) {
      for (float* at = values + first; at != values + first + half; at += std::tuple_size_v<Some>) {
        const auto a = read<Some>(at), b = read<Some>(at + half);
        Some sum, difference;
        for (std::size_t i = 0; i < a.size(); ++i)
          sum[i] = a[i] + b[i], difference[i] = a[i] - b[i];
        write(at, sum);
        write(at + half, difference);
      }
    }
  };
  if (run < 2) return;
  stage(std::array<float, 1>(), 1);
  if (run > 2) stage(std::array<float, 2>(), 2);
  for (std::size_t half = 4; half < run; half *= 2) stage(Four(), half);
  const float scale = 1 / std::sqrt(static_cast<float>(run));
  for (std::size_t k = 0; k < cols; ++k) values[k] *= scale;
}

inline void apply_transform(const InputTransform& transform, const std::byte* x, std::size_t cols,
                            float* to) {
  if (transform.columns.empty()) std::memcpy(to, x, cols * sizeof(float));
  for (std::size_t k = 0; k < transform.columns.size(); ++k) {
    const SignedColumn from(transform, k);
    write(to + k, read<std::uint32_t>(x + from.col * sizeof(float)) ^ from.sign);
  }
  hadamard(to, cols, transform.hadamard);
}

/// Turns a row of stored weights into those that X itself would meet. `spare` has room for a row.
inline void undo_transform(const InputTransform& transform, std::byte* row, std::size_t cols,
                           float* spare) {
  std::memcpy(spare, row, cols * sizeof(float));
  hadamard(spare, cols, transform.hadamard);
  if (transform.columns.empty()) return void(std::memcpy(row, spare, cols * sizeof(float)));
  std::memset(row, 0, cols * sizeof(float));
  for (std::size_t k = 0; k < cols; ++k) {
    const SignedColumn to(transform, k);
    std::byte* const at = row + to.col * sizeof(float);
    write(at, read<float>(at) + (to.sign != 0 ? -spare[k] : spare[k]));
  }
}

}  // namespace bitmill::detail
