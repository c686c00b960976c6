#include "locking.hpp"

#include <ggml-backend-impl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <set>

#include "packed_tensor.hpp"

namespace bitmill::plugin {
namespace {

struct NewBuffers {
  std::mutex mutex;
  std::set<const detail::Buffer*> all;
  std::atomic<bool> any = false;
};

NewBuffers& new_buffers() {
  static auto* const buffers = new NewBuffers;  // never freed: models may be freed during exit
  return *buffers;
}

/// POSIX has msync refuse to invalidate a page that is locked.
bool is_locked(const void* address) {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  void* const start =
      reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) / page * page);
  return msync(start, 1, MS_ASYNC | MS_INVALIDATE) != 0 && errno == EBUSY;
}

bool is_plain_weights(const ggml_tensor* tensor) {
  ggml_backend_buffer* const buffer = tensor ? owner(*tensor).buffer : nullptr;
  return buffer && buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS && tensor->data &&
         ggml_backend_buffer_is_host(buffer);
}

}  // namespace

void remember_for_locking(const detail::Buffer& memory) {
  const std::lock_guard lock(new_buffers().mutex);
  new_buffers().all.insert(&memory);
  new_buffers().any = true;
}

void forget_for_locking(const detail::Buffer& memory) {
  const std::lock_guard lock(new_buffers().mutex);
  if (new_buffers().all.erase(&memory) == 0) munlock(memory.data(), memory.size());
}

void lock_like_weights_of(const ggml_tensor& node) {
  if (!new_buffers().any) return;
  const auto* const weights =
      std::find_if(std::begin(node.src), std::end(node.src), is_plain_weights);
  if (weights == std::end(node.src)) return;

  const std::lock_guard lock(new_buffers().mutex);
  if (is_locked((*weights)->data)) {
    for (const detail::Buffer* memory : new_buffers().all) {
      if (mlock(memory->data(), memory->size()) == 0) continue;
      std::fprintf(stderr,
                   "bitmill: cannot lock %zu bytes of packed weights: %s; raise `ulimit -l`\n",
                   memory->size(), std::strerror(errno));
    }
  }
  new_buffers().all.clear();
  new_buffers().any = false;
}

}  // namespace bitmill::plugin
