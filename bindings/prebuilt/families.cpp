// Stands in for in_place.cpp and packed.cpp in the test builds that are slow to compile or to run.

#include "families.hpp"

#include <cstdio>
#include <cstdlib>

#include "prebuilt.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {
namespace {

const KernelSet& left_out(Isa, bool) {
  std::fputs("a test multiplies by a format that BITMILL_FAMILY_TESTS leaves out\n", stderr);
  std::abort();
}

template <std::size_t Index = 0, class Find>
KernelFinder find_in_families(Format format, const Find& find) {
  if constexpr (Index == family_formats.size()) {
    return left_out;
  } else {
    constexpr Format candidate = family_formats[Index];
    if (format == candidate) return find(FormatConstant<candidate>());
    return find_in_families<Index + 1>(format, find);
  }
}

}  // namespace

template <>
KernelFinder finder_for<void>(Format format) {
  return find_in_families(
      format, [](auto f) -> KernelFinder { return kernels_for<f.value, Storage::plain>; });
}

template <>
KernelFinder packed_finder_for<void>(Format format, Storage storage) {
  return find_in_families(format, [&](auto f) { return packed_finder<f.value>(storage); });
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

template Status matmul(Context&, BatchView<const float>, const WeightsView&, BatchView<float>,
                       MatmulOptions);
template Status matmul(Context&, BatchView<const float>, const PackedWeights&, BatchView<float>,
                       MatmulOptions);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
