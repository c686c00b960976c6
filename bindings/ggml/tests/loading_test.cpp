// How the plug-in joins a program, and what it tells the user.
#include <dlfcn.h>
#include <sys/mman.h>

#include <cerrno>

#include "graphs.hpp"

namespace {

const char* claimed_version = nullptr;

}  // namespace

/// The plug-in finds this ahead of ggml's own, so a test can pose as another version.
const char* ggml_version() {
  if (claimed_version) return claimed_version;
  return reinterpret_cast<decltype(&ggml_version)>(dlsym(RTLD_NEXT, "ggml_version"))();
}

namespace plugin_tests {
namespace {

/// Exits with 0 if the plug-in declines after `spoil`, and leaves no buffer type of its own behind.
[[noreturn]] void load_after(void (*spoil)()) {
  spoil();
  const bool loaded = ggml_backend_load(BITMILL_PLUGIN) != nullptr;
  ggml_backend_buffer_type* const first = packing_type();
  const bool offered = first && std::string_view(ggml_backend_buft_name(first)) == "CPU_BITMILL";
  std::_Exit(loaded || offered ? 1 : 0);
}

void expect_declined(void (*spoil)(), const char* reason) {
  load_ggml();
  EXPECT_EXIT(load_after(spoil), testing::ExitedWithCode(0), reason);
}

TEST(Loading, DeclinesAnotherVersionOfGgml) {
  expect_declined([] { claimed_version = "0.12.0"; }, "not loaded: .*this program has 0.12.0");
}

TEST(Loading, DeclinesAnotherBackendInterface) {
  expect_declined([] { ++ggml_backend_dev_backend_reg(cpu())->api_version; },
                  "not loaded: .*backend interface");
}

TEST(Loading, DeclinesAnUnknownSetting) {
  expect_declined([] { setenv("BITMILL_ACTIVATIONS", "int4", 1); },
                  "not loaded: .*must be one of: automatic, int8, f32");
}

TEST(Loading, DeclinesOnceBufferTypesAreChosen) {
  expect_declined([] { packing_type(); }, "not loaded: .*load the plug-in earlier");
}

bool is_locked(const ggml_tensor& tensor) {
  const auto page = reinterpret_cast<std::uintptr_t>(tensor.data) / 65536 * 65536 + 65536;
  return msync(reinterpret_cast<void*>(page), 1, MS_INVALIDATE) != 0 && errno == EBUSY;
}

TEST_F(Plugin, LocksItsWeightsWhereTheProgramHasLockedTheOthers) {
  for (const bool locks : {false, true}) {
    const Weights norm(GGML_TYPE_F32, {k, 1, 1, 1}, Home::in_place),
        w(GGML_TYPE_Q8_0, {k, 256, 1, 1});
    ASSERT_TRUE(!locks || mlock(norm.tensor->data, norm.bytes.size()) == 0);
    compute(w, [&](ggml_context* c, ggml_tensor* weights) {
      return ggml_mul_mat(c, weights,
                          ggml_mul(c, ggml_new_tensor_1d(c, GGML_TYPE_F32, k), norm.tensor));
    });
    EXPECT_EQ(is_locked(*w.tensor), locks);
    munlock(norm.tensor->data, norm.bytes.size());
  }
}

/// A GPU that has nothing but pinned memory for the host.
ggml_backend_buffer_type_t pretend_a_gpu() {
  static ggml_backend_buffer_type pinned = *ggml_backend_cpu_buffer_type();
  static ggml_backend_device gpu{};
  gpu.iface.get_name = gpu.iface.get_description = [](ggml_backend_dev_t) { return "GPU"; };
  gpu.iface.get_type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_GPU; };
  gpu.iface.get_host_buffer_type = [](ggml_backend_dev_t) { return &pinned; };
  pinned.device = &gpu;
  ggml_backend_device_register(&gpu);
  return &pinned;
}

[[noreturn]] void run_beside_a_gpu(bool multiplies) {
  ggml_backend_buffer_type* const pinned = pretend_a_gpu();
  ggml_backend_load(BITMILL_PLUGIN);
  const Weights w(GGML_TYPE_Q8_0, {k, 16, 1, 1}, Home::in_place);
  w.buffer->buft = pinned;
  if (multiplies) compute(w, times({k, 1, 1, 1}), 1);
  std::exit(0);
}

TEST(Loading, SaysWhatToDoBesideAGpu) {
  load_ggml();
  EXPECT_EXIT(run_beside_a_gpu(true), testing::ExitedWithCode(0), "cannot be packed; .*--no-host");
  EXPECT_EXIT(run_beside_a_gpu(false), testing::ExitedWithCode(0), "taken all the layers; .*-ngl");
}

}  // namespace
}  // namespace plugin_tests
