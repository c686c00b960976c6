// What the GGUF reader accepts. Each limit lies far above what published models need, and together
// they bound the memory and the stack that a damaged header can claim.
#pragma once

#include <cstddef>

namespace bitmill::detail::gguf {

inline constexpr std::size_t max_tensors = std::size_t{1} << 18;  ///< Over all shards.
inline constexpr std::size_t max_keys = std::size_t{1} << 16;
inline constexpr std::size_t max_shards = 65535;      ///< split.count has 16 bits.
inline constexpr std::size_t max_name_bytes = 65535;  ///< Of a key or a tensor.
inline constexpr std::size_t max_string_bytes = std::size_t{1} << 30;
inline constexpr std::size_t max_nesting = 16;  ///< Arrays within arrays.
inline constexpr std::size_t max_rank = 64;

}  // namespace bitmill::detail::gguf
