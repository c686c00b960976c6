// The registry as device code, inside a namespace that defines its operations.

// The float formats' policies name these. Those formats go to the dense kernels.
template <class Unsigned>
__device__ Words load_along(const std::byte* const* rows, std::size_t offset);
__device__ Floats load_halves_along(const std::byte* const* rows, std::size_t offset);

#pragma push_macro("BITMILL_INLINE")
#pragma push_macro("BITMILL_UNROLL")
#pragma push_macro("BITMILL_NO_UNROLL")
#undef BITMILL_INLINE
#undef BITMILL_UNROLL
#undef BITMILL_NO_UNROLL
#define BITMILL_INLINE BITMILL_DEVICE
#define BITMILL_UNROLL BITMILL_DEVICE_UNROLL
#define BITMILL_NO_UNROLL BITMILL_DEVICE_UNROLL
#include "bitmill/formats/policies.inl"
#pragma pop_macro("BITMILL_INLINE")
#pragma pop_macro("BITMILL_UNROLL")
#pragma pop_macro("BITMILL_NO_UNROLL")
