// What the parts of the plug-in share.
#pragma once

#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <ggml-cpu/traits.h>

#include <atomic>
#include <cstdint>
#include <optional>

#include "packed_tensor.hpp"

namespace bitmill::plugin {

/// Set once, while ggml loads the plug-in.
struct Settings {
  Isa isa = Isa::best;
  Activations activations = Activations::automatic;
  PackOptions packing;
  decltype(&ggml_barrier) barrier = nullptr;
  decltype(&ggml_graph_plan) plan = nullptr;
  decltype(&ggml_graph_compute) compute = nullptr;
};

/// The nodes of ggml's graphs that ran on bitmill's kernels.
struct Counts {
  std::atomic<std::uint64_t> packed = 0;          ///< mul_mat
  std::atomic<std::uint64_t> packed_experts = 0;  ///< mul_mat_id
  std::atomic<std::uint64_t> in_place = 0;        ///< Either, on weights in ggml's own memory.
  std::atomic<std::uint64_t> attention = 0;
  std::atomic<std::uint64_t> handed_back = 0;  ///< These ran on ggml's after all.
};

inline constinit Settings settings;
inline constinit Counts counts;

/// The buffer type that packs weights as they are written to it.
ggml_backend_buffer_type_t buffer_type();

/// The packed memory behind a tensor or a view, if that is what it has.
std::optional<PackedTensor> packed_owner(const ggml_tensor& tensor);

/// What ggml's CPU backend asks about every node before it runs the node itself.
ggml::cpu::extra_buffer_type& operations();

/// Has ggml compute a node, on one thread and from plain copies of any packed weights. Every thread
/// of the graph must call it.
void hand_back(const ggml_compute_params& params, const ggml_tensor& node);

/// Meanwhile, the plug-in takes no node on that thread.
inline thread_local constinit bool is_handing_back = false;

}  // namespace bitmill::plugin
