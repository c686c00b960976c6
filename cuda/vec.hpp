// The types and macros under all device code.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define BITMILL_DEVICE __device__ __forceinline__
#define BITMILL_DEVICE_UNROLL _Pragma("unroll")
#define BITMILL_DEVICE_NO_UNROLL _Pragma("unroll 1")
#else
#define BITMILL_DEVICE inline
#define BITMILL_DEVICE_UNROLL
#define BITMILL_DEVICE_NO_UNROLL
#endif

namespace bitmill::detail::cu {

using u32 = std::uint32_t;

/// Values that one instruction loads or stores. Index it only with what unrolling makes constant,
/// or it leaves the registers.
template <class T, std::size_t N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vec {
  T items[N];

  template <class Index>
  BITMILL_DEVICE constexpr T& operator[](Index i) {
    return items[i];
  }
  template <class Index>
  BITMILL_DEVICE constexpr const T& operator[](Index i) const {
    return items[i];
  }
};

}  // namespace bitmill::detail::cu
