// Timing on a card. Work is replayed from a graph, so that the host's launches are not counted.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bitmill/cuda.hpp>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

namespace bitmill::bench {

inline void require(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

inline void require(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

template <class T>
T value_of(Result<T> result) {
  require(result.status());
  return *std::move(result);
}

/// Owns what `create(&handle)` makes.
template <class Handle, class Create, class Destroy>
auto owned(Create create, Destroy destroy) {
  Handle handle = nullptr;
  require(create(&handle));
  return std::shared_ptr<std::remove_pointer_t<Handle>>(handle, destroy);
}

class DeviceBuffer {
 public:
  explicit DeviceBuffer(std::size_t size)
      : data_(owned<void*>([&](void** data) { return cudaMalloc(data, size); }, cudaFree)),
        size_(size) {}

  /// Filled with `pattern`, over and over.
  DeviceBuffer(std::size_t size, std::span<const std::byte> pattern) : DeviceBuffer(size) {
    std::size_t filled = std::min(pattern.size(), size);
    require(cudaMemcpy(as<void>(), pattern.data(), filled, cudaMemcpyHostToDevice));
    for (; filled < size; filled *= 2) {
      require(cudaMemcpy(as<std::byte>() + filled, as<void>(), std::min(filled, size - filled),
                         cudaMemcpyDeviceToDevice));
    }
  }

  template <class T>
  T* as() const {
    return static_cast<T*>(data_.get());
  }
  std::span<std::byte> span() const { return {as<std::byte>(), size_}; }

 private:
  std::shared_ptr<void> data_;
  std::size_t size_;
};

/// The median seconds of a call of `queue(stream, i)`, from a graph that makes `calls` of them.
inline double graph_seconds(std::size_t calls,
                            const std::function<void(cudaStream_t, std::size_t)>& queue) {
  const auto stream = owned<cudaStream_t>(cudaStreamCreate, cudaStreamDestroy);
  const auto new_event = [](cudaEvent_t* event) { return cudaEventCreate(event); };
  const auto start = owned<cudaEvent_t>(new_event, cudaEventDestroy);
  const auto stop = owned<cudaEvent_t>(new_event, cudaEventDestroy);
  queue(stream.get(), 0);  // cuBLAS sets itself up on its first call, and a refusal shows here
  require(cudaDeviceSynchronize());

  require(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
  for (std::size_t i = 0; i < calls; ++i) queue(stream.get(), i);
  const auto graph = owned<cudaGraph_t>(
      [&](cudaGraph_t* made) { return cudaStreamEndCapture(stream.get(), made); },
      cudaGraphDestroy);
  const auto runnable = owned<cudaGraphExec_t>(
      [&](cudaGraphExec_t* made) { return cudaGraphInstantiate(made, graph.get()); },
      cudaGraphExecDestroy);

  std::vector<float> milliseconds(5);
  for (float& elapsed : milliseconds) {
    // The first replay keeps the card busy while the timed one is being queued.
    require(cudaGraphLaunch(runnable.get(), stream.get()));
    require(cudaEventRecord(start.get(), stream.get()));
    require(cudaGraphLaunch(runnable.get(), stream.get()));
    require(cudaEventRecord(stop.get(), stream.get()));
    require(cudaEventSynchronize(stop.get()));
    require(cudaEventElapsedTime(&elapsed, start.get(), stop.get()));
  }
  std::ranges::sort(milliseconds);
  return milliseconds[milliseconds.size() / 2] * 1e-3 / static_cast<double>(calls);
}

}  // namespace bitmill::bench
