// bitmill::cuda against cuBLAS. Each product takes the next of enough copies of W to overflow L2.
//
//     x_cublas   cuBLAS's time over ours: in TF32 for F32 weights, and otherwise in BF16
//     bandwidth  the bytes of W a second, as a share of what a large copy moves
#include <benchmark/benchmark.h>
#include <cublas_v2.h>

#include <cstdio>
#include <map>
#include <random>
#include <string>
#include <tuple>

#include "bitmill/formats/registry.hpp"
#include "graph_timing.hpp"
#include "support/random_data.hpp"

namespace bitmill::bench {
namespace {

using detail::ceil_div;

struct Shape {
  std::size_t n, k;
  // NOLINTNEXTLINE(modernize-use-nullptr): it means the 0 that an ordering is compared with
  auto operator<=>(const Shape&) const = default;
};

// At 4.5 bits a weight, 33 MB and 132 MB.
constexpr Shape medium{14336, 4096};
constexpr Shape large{28672, 8192};

std::size_t copies_for(std::size_t bytes) {
  int l2_bytes = 0;
  require(cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, 0));
  return ceil_div(4 * static_cast<std::size_t>(l2_bytes), bytes);
}

/// Normally distributed, since zeros would draw less power and run at a higher clock.
DeviceBuffer random_matrix(Format format, std::size_t values) {
  static std::map<Format, std::vector<std::byte>> patterns;
  std::vector<std::byte>& pattern = patterns[format];
  if (pattern.empty()) pattern = support::random_weights(format, 1, 1'000'003, 1);
  return {values * format_info(format)->block_bytes, pattern};
}

double copy_bandwidth() {
  static const double bytes_a_second = [] {
    constexpr std::size_t bytes = 512 << 20;
    const DeviceBuffer from(bytes);
    const DeviceBuffer to(bytes);
    return 2.0 * bytes / graph_seconds(4, [&](cudaStream_t stream, std::size_t /*call*/) {
             require(cudaMemcpyAsync(to.as<void>(), from.as<void>(), bytes,
                                     cudaMemcpyDeviceToDevice, stream));
           });
  }();
  return bytes_a_second;
}

double time_cublas(Format format, Shape shape, std::size_t m) {
  const auto check = [](cublasStatus_t result) {
    if (result != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(result));
  };
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle));
  const std::shared_ptr<cublasContext> owner(handle, cublasDestroy);

  const std::size_t bytes = shape.n * shape.k * format_info(format)->block_bytes;
  const std::size_t copies = copies_for(bytes);
  const DeviceBuffer w = random_matrix(format, copies * shape.n * shape.k);
  const DeviceBuffer x = random_matrix(format, m * shape.k);
  const DeviceBuffer y(m * shape.n * sizeof(float));
  const DeviceBuffer workspace(32 << 20);
  const bool tf32 = format == Format::F32;
  const cudaDataType type = tf32 ? CUDA_R_32F : CUDA_R_16BF;
  const int n = static_cast<int>(shape.n), k = static_cast<int>(shape.k);
  const float one = 1, zero = 0;
  return graph_seconds(4 * copies, [&](cudaStream_t stream, std::size_t call) {
    check(cublasSetStream(handle, stream));
    check(cublasSetWorkspace(handle, workspace.as<void>(), workspace.span().size()));
    check(cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, n, static_cast<int>(m), k, &one,
                       w.as<std::byte>() + call % copies * bytes, type, k, x.as<void>(), type, k,
                       &zero, y.as<void>(), CUDA_R_32F, n,
                       tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                       CUBLAS_GEMM_DEFAULT));
  });
}

double cublas_seconds(Format format, Shape shape, std::size_t m) {
  static std::map<std::tuple<Format, Shape, std::size_t>, double> known;
  double& seconds = known[{format, shape, m}];
  if (seconds == 0) seconds = time_cublas(format, shape, m);
  return seconds;
}

/// Weights, and what is asked of them.
struct Subject {
  std::string name;
  Shape shape;
  Format format;  ///< For TernaryWeights, one with as many bytes.
  std::function<std::vector<cuda::Weights>(std::size_t copies)> upload;

  std::size_t bytes() const { return shape.n * *row_bytes(format, shape.k); }
};

template <class HostWeights>
std::vector<cuda::Weights> upload_copies(const HostWeights& w, std::size_t count) {
  const cuda::Device device = value_of(cuda::Device::open());
  std::vector<cuda::Weights> copies;
  while (copies.size() < count) copies.push_back(value_of(cuda::Weights::upload(device, w)));
  return copies;
}

Subject of_format(Format format, Shape shape) {
  return {std::string(name(format)), shape, format, [=](std::size_t copies) {
            const auto bytes = support::random_weights(format, shape.n, shape.k, 1);
            return upload_copies(WeightsView{format, bytes, shape.n, shape.k}, copies);
          }};
}

/// One weight in 2 to the `rarity` is not zero, and that only in one tile of each `tile_period`.
Subject of_trits(const std::string& title, Shape shape, int rarity, std::size_t tile_period) {
  return {title, shape, Format::TQ2_0, [=](std::size_t copies) {
            constexpr std::size_t tile = 128;  // a multiple of any kernel's
            const std::size_t words = shape.k / 32;
            std::vector<std::uint32_t> plus(shape.n * words), minus(plus.size());
            std::mt19937 random(1);
            for (std::size_t at = 0; at < plus.size(); ++at) {
              if ((at / words / tile + at % words * 32 / tile) % tile_period != 0) continue;
              std::uint32_t used = ~0U;
              for (int i = 0; i < rarity; ++i) used &= static_cast<std::uint32_t>(random());
              plus[at] = used & static_cast<std::uint32_t>(random());
              minus[at] = used ^ plus[at];
            }
            const std::vector<float> scales(shape.n, 1.0F);
            return upload_copies(
                value_of(TernaryWeights::from_planes(plus, minus, scales, shape.n, shape.k)),
                copies);
          }};
}

/// Only the last subject's copies are kept, since its rows come one after the other.
const std::vector<cuda::Weights>& copies_of(const Subject& subject) {
  static std::pair<std::string, Shape> held;
  static auto& copies = *new std::vector<cuda::Weights>;  // the runtime shuts down before statics
  if (held != std::pair(subject.name, subject.shape)) {
    held = {};
    copies.clear();
    copies = subject.upload(copies_for(subject.bytes()));
    held = {subject.name, subject.shape};
  }
  return copies;
}

void measure(benchmark::State& state, const Subject& subject, std::size_t m,
             MatmulOptions options) {
  const auto& copies = copies_of(subject);
  const std::size_t n = subject.shape.n, k = subject.shape.k;
  // BF16 weights get the X that cuBLAS gets. All others get floats, and pay for rounding them.
  const bool bf16 = subject.format == Format::BF16;
  const gpu::Plan plan =
      value_of(cuda::plan(copies[0], m, bf16 ? gpu::Element::bf16 : gpu::Element::f32, options));
  const DeviceBuffer x = random_matrix(bf16 ? Format::BF16 : Format::F32, m * k);
  const DeviceBuffer y(m * n * sizeof(float));
  const DeviceBuffer workspace(plan.workspace_bytes);
  const std::size_t calls = copies.size() * (m < 1024 ? 4 : 1);
  const double seconds = graph_seconds(calls, [&](cudaStream_t stream, std::size_t call) {
    const auto multiply = [&]<class T>(const T* data) {
      return cuda::matmul({stream, workspace.span()}, MatrixView<const T>{data, m, k},
                          copies[call % copies.size()], {y.as<float>(), m, n}, options);
    };
    require(bf16 ? multiply(x.as<cuda::Bfloat16>()) : multiply(x.as<float>()));
  });

  const Format baseline = subject.format == Format::F32 ? Format::F32 : Format::BF16;
  state.counters["x_cublas"] = cublas_seconds(baseline, subject.shape, m) / seconds;
  state.counters["bandwidth"] = static_cast<double>(subject.bytes()) / seconds / copy_bandwidth();
  state.counters["TFLOPS"] = 2e-12 * static_cast<double>(m * n * k) / seconds;
  state.SetLabel(std::string(plan.kernel));
  while (state.KeepRunning()) state.SetIterationTime(seconds);
}

bool any_failed = false;

void add(const Subject& subject, const std::vector<std::size_t>& batches,
         MatmulOptions options = {}) {
  std::string title =
      subject.name + "/" + std::to_string(subject.shape.n) + "x" + std::to_string(subject.shape.k);
  if (options.activations != Activations::automatic)
    title.append("/").append(name(options.activations));
  if (options.ternary_kernel != TernaryKernel::automatic)
    title.append("/").append(name(options.ternary_kernel));
  for (const std::size_t m : batches) {
    const auto run = [=](benchmark::State& state) {
      try {
        measure(state, subject, m, options);
      } catch (const std::runtime_error& failure) {
        any_failed = true;
        state.SkipWithError(failure.what());
      }
    };
    benchmark::RegisterBenchmark((title + "/m:" + std::to_string(m)).c_str(), run)
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }
}

void add_all() {
  const std::vector<std::size_t> batches{1, 4, 16, 64, 512, 4096};
  for (const FormatInfo& info : formats()) add(of_format(info.format, medium), batches);
  for (const Format format : {Format::Q4_0, Format::Q4_K, Format::Q6_K, Format::Q8_0})
    add(of_format(format, large), {1, 4, 16});

  for (const auto activations : {Activations::f32, Activations::int8, Activations::ternary})
    add(of_trits("ternary", large, 1, 1), batches, {activations});
  for (const Subject& sparse : {of_trits("ternary_75%_empty_tiles", large, 1, 4),
                                of_trits("ternary_99.2%_zeros", large, 7, 1)}) {
    for (const auto kernel : {TernaryKernel::automatic, TernaryKernel::dense})
      add(sparse, {1, 16}, {Activations::int8, 0, kernel});
  }
}

}  // namespace
}  // namespace bitmill::bench

int main(int argc, char** argv) {
  using namespace bitmill;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const auto device = cuda::Device::open();
  cudaDeviceProp properties{};
  if (!device.ok() || cudaGetDeviceProperties(&properties, 0) != cudaSuccess) {
    std::fprintf(stderr, "no card to time: %s\n", device.status().message().c_str());
    return 1;
  }
  benchmark::AddCustomContext("card", properties.name);
  benchmark::AddCustomContext("code", std::string(name(device->target().sm)));
  bench::add_all();
  benchmark::RunSpecifiedBenchmarks();
  return bench::any_failed ? 1 : 0;
}
