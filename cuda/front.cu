// <bitmill/cuda.hpp>: every reason to refuse a call, and then the family of its weights.
#include <bitmill/cuda.hpp>
#include <bitmill/gpu/dispatch.hpp>

#include "bitmill/core/rows.hpp"
#include "bitmill/formats/format_set.hpp"
#include "bitmill/formats/weight_rows.hpp"
#include "family.hpp"
#include "forced.hpp"
#include "ptx_hopper.hpp"

namespace bitmill {
namespace detail::cu {

struct Uploaded {
  cuda::Device device;
  gpu::WeightTraits traits;
  DeviceMemory memory{device.ordinal()};
  std::unique_ptr<Resident> resident = nullptr;  ///< None where N or K is 0.

  Queue queue(cuda::Stream stream) const {
    return {stream, device.info().shared_bytes, device.target().overlaps_launches};
  }
};

struct WeightsAccess {
  static Result<const Uploaded*> get(const cuda::Weights& w) {
    if (!w.uploaded_) return invalid_argument("the weights were moved from");
    return w.uploaded_.get();
  }

  /// `fill` uploads into a DeviceMemory.
  template <class Fill>
  static Result<cuda::Weights> make(const cuda::Device& device, const gpu::WeightTraits& traits,
                                    const Fill& fill) {
    std::unique_ptr<Uploaded> uploaded(new (std::nothrow) Uploaded{device, traits});
    if (!uploaded) return error(StatusCode::resource_exhausted, "the host is out of memory");
    if (traits.n == 0 || traits.k == 0) return cuda::Weights(std::move(uploaded));

    const DeviceScope scope(device.ordinal());
    if (!scope.status().ok()) return scope.status();
    Result<std::unique_ptr<Resident>> resident = fill(uploaded->memory);
    if (!resident.ok()) return resident.status();
    KernelLoader loader;
    (*resident)->load(loader, device.target());
    if (!loader.status().ok()) return loader.status();
    // A copy may return before it lands, and a non-blocking stream would not wait for it.
    if (Status status = check(cudaStreamSynchronize(nullptr), "finish the upload"); !status.ok())
      return status;
    uploaded->resident = *std::move(resident);
    uploaded->traits = uploaded->resident->traits;
    return cuda::Weights(std::move(uploaded));
  }
};

#ifndef BITMILL_CUDA_BLOCKS
Result<std::unique_ptr<Resident>> upload_blocks(const WeightsView& w, const InputRows& /*rows*/,
                                                DeviceMemory& /*memory*/) {
  return error(StatusCode::unsupported, name(w.format), " needs a build with BITMILL_CUDA_BLOCKS");
}
#endif

#ifndef BITMILL_CUDA_TERNARY
Result<std::unique_ptr<Resident>> upload_ternary(const TernaryWeights& /*w*/,
                                                 DeviceMemory& /*memory*/) {
  return error(StatusCode::unsupported, "TernaryWeights need a build with BITMILL_CUDA_TERNARY");
}
#endif

namespace {

Result<gpu::DeviceInfo> describe_device(int ordinal) {
  cudaError_t result = cudaSuccess;
  const auto get = [&](cudaDeviceAttr attribute) {
    int value = 0;
    if (result == cudaSuccess) result = cudaDeviceGetAttribute(&value, attribute, ordinal);
    return std::max(value, 0);
  };
  const gpu::DeviceInfo info{
      10 * get(cudaDevAttrComputeCapabilityMajor) + get(cudaDevAttrComputeCapabilityMinor),
      static_cast<std::size_t>(get(cudaDevAttrMultiProcessorCount)),
      static_cast<std::size_t>(get(cudaDevAttrMaxSharedMemoryPerBlockOptin))};
  if (result != cudaSuccess) return check(result, "read the device's properties");
  return info;
}

#ifdef BITMILL_CUDA_CUTLASS
constexpr bool has_cutlass = true;
#else
constexpr bool has_cutlass = false;
#endif

/// The runtime does not tell SM 90's code from 90a's, so this kernel's limit on threads does.
constexpr int probe_threads_with_wgmma = 64;
__global__ void __launch_bounds__(BITMILL_HAS_WGMMA ? probe_threads_with_wgmma : 32)
    probe_kernel() {}

/// Of the code that the driver loads. All kernels are compiled for the same architectures.
Result<cudaFuncAttributes> loaded_code() {
  cudaFuncAttributes attributes{};
  const cudaError_t result = cudaFuncGetAttributes(&attributes, probe_kernel);
  if (result != cudaSuccess) return check(result, "load bitmill's kernels");
  return attributes;
}

/// The driver is asked which code it loads, since its settings can overrule the usual choice.
Result<gpu::Target> find_target(int ordinal, const gpu::DeviceInfo& info) {
  const auto refusal = [&](const auto&... why) {
    return error(StatusCode::unsupported, "device ", ordinal, " is SM ", info.capability, why...);
  };
  if (!gpu::nearest_sm(info.capability)) return refusal(", but bitmill needs SM 75 or later");
  const DeviceScope scope(ordinal);
  if (!scope.status().ok()) return scope.status();
  const auto loaded = loaded_code();
  if (loaded.status().code() == StatusCode::unsupported)
    return refusal("; ", loaded.status().message());
  if (!loaded.ok()) return loaded.status();

  const bool wgmma = loaded->maxThreadsPerBlock == probe_threads_with_wgmma;
  const auto code = wgmma ? gpu::Sm::sm90a : gpu::nearest_sm(loaded->ptxVersion);
  const auto target =
      code ? gpu::target_for(info, {.ptx = {&*code, 1}, .cutlass = has_cutlass}) : std::nullopt;
  if (!target) return refusal(", but the kernels were compiled for SM ", loaded->ptxVersion);
  return *target;
}

Result<gpu::Plan> checked_plan(const gpu::Target& target, const gpu::Problem& problem) {
  const gpu::Plan plan = gpu::dispatch(target, problem);
  if (plan.ok()) return plan;
  return error(flaw_of(problem).empty() ? StatusCode::unsupported : StatusCode::invalid_argument,
               plan.refusal, " (M = ", problem.m, ", N = ", problem.w.n, ", K = ", problem.w.k,
               ", on ", name(target.sm), " with ", target.shared_bytes, " bytes of shared memory)");
}

struct Sides {
  InputRows x;
  OutputRows y;
};

/// Checks X and Y against each other, and against weights of N by K.
template <class T>
Result<Sides> checked_sides(MatrixView<const T> x, std::size_t n, std::size_t k,
                            MatrixView<float> y) {
  const auto x_rows = checked_rows("X", as_batch(x), max_cols);
  if (!x_rows.ok()) return x_rows.status();
  const auto y_rows = checked_rows("Y", as_batch(y), max_rows);
  if (!y_rows.ok()) return y_rows.status();

  if (x.cols != k) return invalid_argument("X has ", x.cols, " columns but W has ", k);
  if (y.cols != n) return invalid_argument("Y has ", y.cols, " columns but W has ", n, " rows");
  if (x.rows != y.rows) return invalid_argument("X has ", x.rows, " rows but Y has ", y.rows);
  if (overlap(*x_rows, *y_rows)) return invalid_argument("Y overlaps X");
  return Sides{*x_rows, *y_rows};
}

/// The aligned start of the part that the plan uses.
Result<std::byte*> checked_workspace(std::span<std::byte> given, std::size_t needed,
                                     const Sides& sides) {
  if (needed == 0) return static_cast<std::byte*>(nullptr);
  if (given.size() < needed) {
    return invalid_argument("this product needs a workspace of ", needed, " bytes, got ",
                            given.size());
  }
  if (given.data() == nullptr) return invalid_argument("the workspace is null");
  if (overlap(sides.x, {given.data(), 1, needed, needed}))
    return invalid_argument("the workspace overlaps X");
  if (overlap({given.data(), 1, needed, needed}, sides.y))
    return invalid_argument("the workspace overlaps Y");
  return given.data() + (0 - reinterpret_cast<std::uintptr_t>(given.data())) % workspace_alignment;
}

/// The stride of a single row is whatever the caller left there.
template <class Byte>
std::size_t stride_of(const Rows<Byte>& rows) {
  return rows.count > 1 ? rows.stride : round_up(rows.length, 16);
}

Output as_output(const OutputRows& rows) {
  return {rows.data, rows.count, rows.length / sizeof(float), stride_of(rows)};
}

/// Follows the dispatcher's plan, unless another is `forced`.
template <class T>
Status multiply(const cuda::Execution& on, MatrixView<const T> x, const cuda::Weights& weights,
                MatrixView<float> y, const MatmulOptions& options,
                const gpu::Plan* forced = nullptr) {
  constexpr gpu::Element element = std::is_same_v<T, float>  ? gpu::Element::f32
                                   : std::is_same_v<T, Half> ? gpu::Element::f16
                                                             : gpu::Element::bf16;
  const auto uploaded = WeightsAccess::get(weights);
  if (!uploaded.ok()) return uploaded.status();
  const Uploaded& w = **uploaded;
  const auto sides = checked_sides(x, w.traits.n, w.traits.k, y);
  if (!sides.ok()) return sides.status();
  const gpu::Problem problem{w.traits, x.rows, element, options};
  const auto plan = forced ? *forced : checked_plan(w.device.target(), problem);
  if (!plan.ok()) return plan.status();
  const auto workspace = checked_workspace(on.workspace, plan->workspace_bytes, *sides);
  if (!workspace.ok()) return workspace.status();
  if (sides->y.empty()) return {};

  const DeviceScope scope(w.device.ordinal());
  if (!scope.status().ok()) return scope.status();
  const Output out = as_output(sides->y);
  if (!w.resident) {
    return check(cudaMemset2DAsync(out.data, out.stride, 0, sides->y.length, out.rows, on.stream),
                 "clear Y");
  }
  const Input in{sides->x.data, x.rows, x.cols, stride_of(sides->x), element};
  return w.resident->multiply(
      {w.queue(on.stream), w.device.target(), problem, *plan, in, out, *workspace});
}

}  // namespace

gpu::WeightTraits traits_of(const cuda::Weights& w) { return (*WeightsAccess::get(w))->traits; }

template <class T>
Status matmul_by(const gpu::Plan& plan, const cuda::Execution& on, MatrixView<const T> x,
                 const cuda::Weights& w, MatrixView<float> y, const MatmulOptions& options) {
  return multiply(on, x, w, y, options, &plan);
}

#define BITMILL_MATMUL_BY(T)                                                               \
  template Status matmul_by(const gpu::Plan&, const cuda::Execution&, MatrixView<const T>, \
                            const cuda::Weights&, MatrixView<float>, const MatmulOptions&)
BITMILL_MATMUL_BY(float);
BITMILL_MATMUL_BY(Half);
BITMILL_MATMUL_BY(Bfloat16);
#undef BITMILL_MATMUL_BY

}  // namespace detail::cu

namespace cuda {

using namespace detail;
using namespace detail::cu;

Result<int> device_count() {
  int count = 0;
  cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaSuccess && count == 0) result = cudaErrorNoDevice;
  if (result != cudaSuccess) return check(result, "use CUDA");
  return count;
}

Result<Device> Device::open(DeviceOptions options) {
  const auto count = device_count();
  if (!count.ok()) return count.status();
  if (options.ordinal < 0 || options.ordinal >= *count) {
    return error(StatusCode::not_found, "there is no CUDA device ", options.ordinal,
                 "; the last is ", *count - 1);
  }
  const auto info = describe_device(options.ordinal);
  if (!info.ok()) return info.status();
  const auto real = find_target(options.ordinal, *info);
  if (!real.ok()) return real.status();
  const auto target = options.plan_as ? detail::posing_as(*real, *options.plan_as) : *real;
  if (!target) {
    return error(StatusCode::unsupported, "code for ", name(real->sm),
                 " cannot follow the plans of ", name(*options.plan_as));
  }
  return Device(options.ordinal, *info, *target);
}

Result<Weights> Weights::upload(const Device& device, const WeightsView& w) {
  const auto rows = checked_rows(w);
  if (!rows.ok()) return rows.status();
  if (Status status = check_built(w.format); !status.ok()) return status;
  const bool dense = is_dense(w.format);
  const auto kind = dense ? gpu::WeightKind::dense : gpu::WeightKind::blocks;
  return WeightsAccess::make(device, {kind, w.format, w.rows, w.cols}, [&](DeviceMemory& memory) {
    return dense ? upload_dense(w, *rows, memory) : upload_blocks(w, *rows, memory);
  });
}

Result<Weights> Weights::upload(const Device& device, const TernaryWeights& w) {
  return WeightsAccess::make(device,
                             {.kind = gpu::WeightKind::ternary, .n = w.rows(), .k = w.cols()},
                             [&](DeviceMemory& memory) { return upload_ternary(w, memory); });
}

Weights::Weights(std::unique_ptr<Uploaded> uploaded) : uploaded_(std::move(uploaded)) {}
Weights::Weights(Weights&&) noexcept = default;
Weights& Weights::operator=(Weights&&) noexcept = default;
Weights::~Weights() = default;

std::size_t Weights::rows() const { return uploaded_ ? uploaded_->traits.n : 0; }
std::size_t Weights::cols() const { return uploaded_ ? uploaded_->traits.k : 0; }
std::size_t Weights::memory_bytes() const { return uploaded_ ? uploaded_->memory.bytes() : 0; }

Result<gpu::Plan> plan(const Weights& w, std::size_t m, gpu::Element x, MatmulOptions options) {
  const auto uploaded = WeightsAccess::get(w);
  if (!uploaded.ok()) return uploaded.status();
  return checked_plan((*uploaded)->device.target(), {(*uploaded)->traits, m, x, options});
}

Status matmul(const Execution& on, MatrixView<const float> x, const Weights& w, MatrixView<float> y,
              MatmulOptions options) {
  return multiply(on, x, w, y, options);
}

Status matmul(const Execution& on, MatrixView<const Half> x, const Weights& w, MatrixView<float> y,
              MatmulOptions options) {
  return multiply(on, x, w, y, options);
}

Status matmul(const Execution& on, MatrixView<const Bfloat16> x, const Weights& w,
              MatrixView<float> y, MatmulOptions options) {
  return multiply(on, x, w, y, options);
}

Status dequantize(Stream stream, const Weights& w, MatrixView<float> out) {
  const auto uploaded = WeightsAccess::get(w);
  if (!uploaded.ok()) return uploaded.status();
  const auto to = checked_output(out, w.rows(), w.cols());
  if (!to.ok()) return to.status();
  if (to->empty()) return {};
  const DeviceScope scope((*uploaded)->device.ordinal());
  if (!scope.status().ok()) return scope.status();
  return (*uploaded)->resident->dequantize((*uploaded)->queue(stream), as_output(*to));
}

}  // namespace cuda
}  // namespace bitmill
