// Products on NVIDIA GPUs. Any C++20 compiler takes this header; link to bitmill::cuda.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "bitmill/core/status.hpp"
#include "bitmill/core/views.hpp"
#include "bitmill/gpu/plan.hpp"
#include "bitmill/ternary/weights.hpp"

struct CUstream_st;  // NOLINT(readability-identifier-naming): CUDA's own

namespace bitmill {
namespace detail::cu {
struct Uploaded;
struct WeightsAccess;
}  // namespace detail::cu

namespace cuda {

/// The same type as cudaStream_t and CUstream.
using Stream = CUstream_st*;

using bitmill::Bfloat16;
using bitmill::Half;

/// At least 1, or the reason why there is no device.
Result<int> device_count();

struct DeviceOptions {
  int ordinal = 0;
  /// Follows the plans of another SM as far as the card allows, to test or compare them.
  std::optional<gpu::Sm> plan_as = std::nullopt;
};

/// A card that this build has code for. It is a plain description, and may be copied.
class Device {
 public:
  static Result<Device> open(DeviceOptions options = {});

  int ordinal() const { return ordinal_; }
  const gpu::DeviceInfo& info() const { return info_; }
  const gpu::Target& target() const { return target_; }

 private:
  Device(int ordinal, const gpu::DeviceInfo& info, const gpu::Target& target)
      : ordinal_(ordinal), info_(info), target_(target) {}

  int ordinal_;
  gpu::DeviceInfo info_;
  gpu::Target target_;
};

/// Weights in the memory of one device. They are movable, and any number of threads and streams may
/// use them at once. They must outlive the products and graphs that do.
class Weights {
 public:
  /// Copies from host memory, which is not needed afterwards. It allocates and waits, so it cannot
  /// be captured in a graph.
  static Result<Weights> upload(const Device& device, const WeightsView& w);
  static Result<Weights> upload(const Device& device, const TernaryWeights& w);

  Weights(Weights&&) noexcept;
  Weights& operator=(Weights&&) noexcept;
  ~Weights();

  /// After a move, all of these are 0.
  std::size_t rows() const;
  std::size_t cols() const;
  std::size_t memory_bytes() const;

 private:
  friend struct detail::cu::WeightsAccess;
  explicit Weights(std::unique_ptr<detail::cu::Uploaded> uploaded);

  std::unique_ptr<detail::cu::Uploaded> uploaded_;
};

/// What matmul would launch for `m` rows of X, and the workspace that it needs.
Result<gpu::Plan> plan(const Weights& w, std::size_t m, gpu::Element x = gpu::Element::f32,
                       MatmulOptions options = {});

/// Where a product runs. Both belong to the device of the weights.
struct Execution {
  Stream stream = nullptr;
  /// Device memory of at least the plan's `workspace_bytes`, with any alignment and contents.
  /// Products on one stream may share it.
  std::span<std::byte> workspace = {};
};

/// Queues Y = X * transpose(W), for X and Y in device memory. It neither allocates nor waits, and
/// leaves the thread's current device as it was. A refused call queues nothing.
Status matmul(const Execution& on, MatrixView<const float> x, const Weights& w, MatrixView<float> y,
              MatmulOptions options = {});
Status matmul(const Execution& on, MatrixView<const Half> x, const Weights& w, MatrixView<float> y,
              MatmulOptions options = {});
Status matmul(const Execution& on, MatrixView<const Bfloat16> x, const Weights& w,
              MatrixView<float> y, MatmulOptions options = {});

/// Queues the writing of the weights as floats, to device memory.
Status dequantize(Stream stream, const Weights& w, MatrixView<float> out);

}  // namespace cuda
}  // namespace bitmill
