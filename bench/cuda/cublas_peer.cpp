// cuBLAS is loaded at run time, since a machine with a card may have no toolkit.
#include "cublas_peer.hpp"

#include <cublas_v2.h>
#include <dlfcn.h>

#include <map>
#include <tuple>

#include "bitmill/formats/registry.hpp"

namespace bitmill::bench {
namespace {

/// The header overloads its name.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*,
                              cudaDataType, int, const void*, void*, cudaDataType, int,
                              cublasComputeType_t, cublasGemmAlgo_t);

void* library() {
  static void* const loaded =
      dlopen(("libcublas.so." + std::to_string(CUBLAS_VER_MAJOR)).c_str(), RTLD_NOW);
  return loaded;
}

template <class Function, class... Arguments>
void call(const char* name, Arguments... arguments) {
  const cublasStatus_t result = reinterpret_cast<Function*>(dlsym(library(), name))(arguments...);
  if (result != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(name + (" failed with status " + std::to_string(result)));
}

double time_cublas(Format format, Shape shape, std::size_t m) {
  static cublasHandle_t handle = nullptr;
  if (handle == nullptr) call<decltype(cublasCreate_v2)>("cublasCreate_v2", &handle);

  const std::size_t bytes = shape.n * shape.k * format_info(format)->block_bytes;
  const std::size_t copies = copies_for(bytes);
  const DeviceBuffer w = random_matrix(format, copies * shape.n * shape.k);
  const DeviceBuffer x = random_matrix(format, m * shape.k);
  const DeviceBuffer y(m * shape.n * sizeof(float));
  const DeviceBuffer workspace(32 << 20);
  const bool tf32 = format == Format::F32;
  const cudaDataType type = tf32 ? CUDA_R_32F : format == Format::F16 ? CUDA_R_16F : CUDA_R_16BF;
  const int n = static_cast<int>(shape.n), k = static_cast<int>(shape.k);
  const float one = 1, zero = 0;
  return graph_seconds(calls_for(copies, m), [&](cudaStream_t stream, std::size_t index) {
    call<decltype(cublasSetStream_v2)>("cublasSetStream_v2", handle, stream);
    call<decltype(cublasSetWorkspace_v2)>("cublasSetWorkspace_v2", handle, workspace.as<void>(),
                                          workspace.span().size());
    call<GemmEx>("cublasGemmEx", handle, CUBLAS_OP_T, CUBLAS_OP_N, n, static_cast<int>(m), k, &one,
                 w.as<std::byte>() + index % copies * bytes, type, k, x.as<void>(), type, k, &zero,
                 y.as<void>(), CUDA_R_32F, n,
                 tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  });
}

}  // namespace

std::optional<double> cublas_seconds(Format format, Shape shape, std::size_t m) {
  if (library() == nullptr) return std::nullopt;
  static std::map<std::tuple<Format, Shape, std::size_t>, double> known;
  double& seconds = known[{format, shape, m}];
  if (seconds == 0) seconds = time_cublas(format, shape, m);
  return seconds;
}

}  // namespace bitmill::bench
