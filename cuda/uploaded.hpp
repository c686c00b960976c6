// What a cuda::Weights holds.
#pragma once

#include <bitmill/cuda.hpp>
#include <memory>
#include <optional>

#include "bitmill/core/projection_shape.hpp"
#include "family.hpp"

namespace bitmill::detail::cu {

struct Uploaded {
  std::optional<cuda::Device> device;
  std::optional<DeviceMemory> memory;
  gpu::WeightTraits traits;
  std::unique_ptr<Resident> resident;  ///< None where N or K is 0.
  ExpertScales expert_scales;          ///< In device memory.
};

/// Weights that are not empty.
struct CheckedWeights {
  const cuda::Device* device = nullptr;
  Slice slice = {};
  ExpertScales expert_scales = {};
  InputRows memory = {};  ///< Of the whole upload, if it is the caller's.

  MatrixShape shape() const { return {slice.traits.n, slice.traits.k, expert_scales}; }
  InputTransform transform() const {
    return slice.whole ? slice.whole->transform : InputTransform{};
  }
};

Result<CheckedWeights> checked_weights(const cuda::Weights& w);

inline Queue queue_of(const cuda::Device& device, cuda::Stream stream) {
  return {stream, device.info().shared_bytes, device.target().overlaps_launches};
}

/// The bytes from one row to the next, which must be the same throughout a batch.
template <class Byte>
Result<std::size_t> even_stride(std::string_view what, const Rows<Byte>& rows) {
  if (rows.count <= 1) return round_up(rows.length, 16);  // whatever the caller left there
  if (rows.per_batch == 1) return rows.batch_stride;
  if (rows.count <= rows.per_batch || rows.batch_stride == rows.per_batch * rows.stride)
    return rows.stride;
  return error(StatusCode::unsupported, "on a GPU, the sequences of ", what,
               " must follow each other without a gap");
}

inline Result<Output> as_output(std::string_view what, const OutputRows& rows, Element element) {
  const auto stride = even_stride(what, rows);
  if (!stride.ok()) return stride.status();
  return Output{rows.data, rows.count, rows.length / size_of(element), *stride, element};
}

/// Kernels read ids, biases and scales a word at a time.
inline Status check_aligned(std::string_view what, const void* words) {
  if (reinterpret_cast<std::uintptr_t>(words) % 4 == 0) return {};
  return invalid_argument("on a GPU, ", what, " must be aligned to 4 bytes");
}

}  // namespace bitmill::detail::cu
