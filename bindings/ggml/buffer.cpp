// The buffer type. Tensors that it cannot pack lie in it as they would in any other memory.
#include <ggml-backend-impl.h>

#include <cstring>
#include <memory>
#include <vector>

#include "locking.hpp"
#include "plugin.hpp"

namespace bitmill::plugin {
namespace {

detail::Buffer& memory_of(ggml_backend_buffer_t buffer) {
  return *static_cast<detail::Buffer*>(buffer->context);
}

void set_tensor(ggml_backend_buffer_t, ggml_tensor* tensor, const void* data, std::size_t offset,
                std::size_t size) {
  if (const auto packed = packed_owner(*tensor)) {
    packed->write(tensor->view_offs + offset, {static_cast<const std::byte*>(data), size});
  } else {
    std::memcpy(static_cast<std::byte*>(tensor->data) + offset, data, size);
  }
}

void get_tensor(ggml_backend_buffer_t, const ggml_tensor* tensor, void* data, std::size_t offset,
                std::size_t size) {
  if (const auto packed = packed_owner(*tensor)) {
    packed->read(tensor->view_offs + offset, {static_cast<std::byte*>(data), size});
  } else {
    std::memcpy(data, static_cast<const std::byte*>(tensor->data) + offset, size);
  }
}

void memset_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, std::uint8_t value,
                   std::size_t offset, std::size_t size) {
  set_tensor(buffer, tensor, std::vector<std::uint8_t>(size, value).data(), offset, size);
}

/// The memory is bitmill's own, which asks for huge pages.
ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, std::size_t size) {
  auto memory = std::make_unique<detail::Buffer>();
  if (const Status status = memory->reserve(size); !status.ok()) {
    GGML_LOG_ERROR("bitmill: %s\n", status.message().c_str());
    return nullptr;
  }
  remember_for_locking(*memory);
  ggml_backend_buffer_i calls{};
  calls.free_buffer = [](ggml_backend_buffer_t buffer) {
    forget_for_locking(memory_of(buffer));
    delete &memory_of(buffer);
  };
  calls.get_base = [](ggml_backend_buffer_t buffer) -> void* { return memory_of(buffer).data(); };
  calls.set_tensor = set_tensor;
  calls.get_tensor = get_tensor;
  calls.memset_tensor = memset_tensor;
  calls.clear = [](ggml_backend_buffer_t buffer, std::uint8_t value) {
    std::memset(memory_of(buffer).data(), value, buffer->size);
  };
  return ggml_backend_buffer_init(type, calls, memory.release(), size);
}

ggml_backend_buffer_type describe_type() {
  ggml_backend_buffer_type type{};
  type.iface.get_name = [](ggml_backend_buffer_type_t) { return "CPU_BITMILL"; };
  type.iface.alloc_buffer = allocate;
  type.iface.get_alignment = [](ggml_backend_buffer_type_t) { return detail::cache_line; };
  type.iface.get_alloc_size = [](ggml_backend_buffer_type_t, const ggml_tensor* tensor) {
    const auto packed = PackedTensor::of(*tensor, settings.packing);
    return packed && !tensor->view_src ? packed->bytes() : ggml_nbytes(tensor);
  };
  type.device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  type.context = &operations();
  return type;
}

}  // namespace

ggml_backend_buffer_type_t buffer_type() {
  static ggml_backend_buffer_type type = describe_type();
  return &type;
}

std::optional<PackedTensor> packed_owner(const ggml_tensor& tensor) {
  const ggml_tensor& whole = owner(tensor);
  if (!whole.buffer || whole.buffer->buft != buffer_type()) return std::nullopt;
  return PackedTensor::of(whole, settings.packing);
}

}  // namespace bitmill::plugin
