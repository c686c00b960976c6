// Loads the built plug-in into a real ggml, and runs graphs on it.
#pragma once

#include <ggml-alloc.h>
#include <ggml-backend-impl.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <random>
#include <string_view>
#include <vector>

namespace plugin_tests {

using Bytes = std::vector<std::uint8_t>;
using Floats = std::vector<float>;
using Shape = std::array<std::int64_t, 4>;
/// Makes a node from weights. Every other tensor that it adds is filled for it.
using Build = std::function<ggml_tensor*(ggml_context*, ggml_tensor*)>;

inline constexpr std::int64_t k = 512;
inline constexpr std::int64_t experts = 5;                   // every index is below this
inline constexpr std::string_view ids_with_skips = "skips";  // the name of ids that may also be -1

enum class Home { packed, in_place, ggml };

inline bool expands() { return std::getenv("BITMILL_EXPAND_CODEBOOKS") != nullptr; }

inline ggml_backend_dev_t cpu() { return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU); }

template <class Function>
Function find(ggml_backend_reg_t backend, const char* name) {
  return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(backend, name));
}

inline ggml_backend_buffer_type_t packing_type() {
  return *find<ggml_backend_dev_get_extra_bufts_t>(ggml_backend_dev_backend_reg(cpu()),
                                                   "ggml_backend_dev_get_extra_bufts")(cpu());
}

inline std::uint64_t products() {
  return find<std::uint64_t (*)()>(ggml_backend_reg_by_name("bitmill"), "bitmill_products")();
}

inline ggml_context_ptr make_context() {
  return ggml_context_ptr(
      ggml_init({32 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true}));
}

inline void copy_floats(const void* from, float* to, std::int64_t count) {
  std::memcpy(to, from, static_cast<std::size_t>(count) * sizeof(float));
}

/// Random blocks, each drawn again until its values are of a moderate size.
inline Bytes random_blocks(const ggml_tensor& tensor, unsigned seed = 1) {
  std::mt19937 random(seed);
  Bytes bytes(ggml_nbytes(&tensor));
  const auto to_float =
      tensor.type == GGML_TYPE_F32 ? copy_floats : ggml_get_type_traits(tensor.type)->to_float;
  const std::int64_t count = ggml_blck_size(tensor.type);
  Floats values(static_cast<std::size_t>(count));
  const auto is_below = [&](float limit) {
    return std::all_of(values.begin(), values.end(), [&](float v) { return std::abs(v) < limit; });
  };
  const std::size_t size = ggml_type_size(tensor.type);
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    do {
      std::generate_n(&bytes[at], size, [&] { return static_cast<std::uint8_t>(random()); });
      to_float(&bytes[at], values.data(), count);
    } while (!is_below(16) || is_below(0.25F));
  }
  return bytes;
}

inline void fill(ggml_tensor& tensor, std::mt19937& random) {
  const auto fill_with = [&](auto next) {
    std::vector<decltype(next())> values(static_cast<std::size_t>(ggml_nelements(&tensor)));
    std::generate(values.begin(), values.end(), next);
    ggml_backend_tensor_set(&tensor, values.data(), 0, ggml_nbytes(&tensor));
  };
  std::normal_distribution<float> normal;
  if (tensor.type == GGML_TYPE_I32) {
    const std::int32_t lowest = tensor.name == ids_with_skips ? -1 : 0;
    std::uniform_int_distribution<std::int32_t> id(lowest, experts - 1);
    fill_with([&] { return id(random); });
  } else if (tensor.type == GGML_TYPE_BF16) {
    fill_with([&] { return ggml_fp32_to_bf16(normal(random)); });
  } else if (tensor.type == GGML_TYPE_F16) {
    fill_with([&] { return ggml_fp32_to_fp16(normal(random)); });
  } else {
    fill_with([&] { return normal(random); });
  }
}

struct Weights {
  Weights(ggml_type type, const Shape& shape, Home home = Home::packed)
      : tensor(ggml_new_tensor(context.get(), type, 4, shape.data())),
        buffer(ggml_backend_alloc_ctx_tensors_from_buft(
            context.get(), home == Home::packed ? packing_type() : ggml_backend_cpu_buffer_type())),
        bytes(random_blocks(*tensor)) {
    if (home != Home::ggml)
      ggml_backend_buffer_set_usage(buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
  }

  Bytes read() const {
    Bytes out(bytes.size());
    ggml_backend_tensor_get(tensor, out.data(), 0, out.size());
    return out;
  }

  ggml_context_ptr context = make_context();
  ggml_tensor* tensor;
  ggml_backend_buffer_ptr buffer;
  Bytes bytes;
};

/// `set_inputs` runs once the context's tensors have memory.
inline Floats evaluate(ggml_context* context, ggml_tensor* node, int threads,
                       const std::function<void()>& set_inputs) {
  const ggml_backend_ptr backend(ggml_backend_dev_init(cpu(), nullptr));
  const ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors(context, backend.get()));
  ggml_backend_buffer_clear(buffer.get(), 0xff);  // so that a result that nobody writes is NaN
  set_inputs();
  EXPECT_TRUE(ggml_backend_supports_op(backend.get(), node));

  ggml_cgraph* const graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, node);
  find<ggml_backend_set_n_threads_t>(ggml_backend_dev_backend_reg(cpu()),
                                     "ggml_backend_set_n_threads")(backend.get(), threads);
  EXPECT_EQ(ggml_backend_graph_compute(backend.get(), graph), GGML_STATUS_SUCCESS);
  Floats y(static_cast<std::size_t>(ggml_nelements(node)));
  ggml_backend_tensor_get(node, y.data(), 0, ggml_nbytes(node));
  return y;
}

inline Floats compute(const Weights& w, const Build& build, int threads = 2) {
  const ggml_context_ptr context = make_context();
  return evaluate(context.get(), build(context.get(), w.tensor), threads, [&] {
    std::mt19937 random(2);
    for (ggml_tensor* tensor = ggml_get_first_tensor(context.get()); tensor;
         tensor = ggml_get_next_tensor(context.get(), tensor)) {
      if (tensor->op == GGML_OP_NONE) fill(*tensor, random);
    }
  });
}

template <class Number>
double relative_error(const Floats& actual, const std::vector<Number>& expected) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

inline Build times(const Shape& x, ggml_type type = GGML_TYPE_F32) {
  return [=](ggml_context* c, ggml_tensor* w) {
    return ggml_mul_mat(c, w, ggml_new_tensor(c, type, 4, x.data()));
  };
}

inline void load_ggml() {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // the child starts anew, with nothing loaded
  setenv("GGML_NO_BACKTRACE", "1", 1);             // or each expected abort starts a debugger
  if (!cpu()) ggml_backend_load_all();
}

class Plugin : public testing::Test {
  void SetUp() override {
    load_ggml();
    ASSERT_NE(ggml_backend_load(BITMILL_PLUGIN), nullptr);
    ASSERT_STREQ(ggml_backend_buft_name(packing_type()), "CPU_BITMILL");
  }
};

}  // namespace plugin_tests
