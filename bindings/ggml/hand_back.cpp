// Giving a node back to ggml, when ggml could not simply go on with it: it would take packed bytes
// for plain ones, or has no work buffer for it.
#include <array>
#include <list>
#include <vector>

#include "plugin.hpp"

namespace bitmill::plugin {
namespace {

/// Stand-ins for tensors, which hold ggml's layout.
class PlainCopies {
 public:
  ggml_tensor* of(const ggml_tensor& tensor) {
    ggml_tensor& plain = tensors_.emplace_back(tensor);
    if (const auto packed = packed_owner(tensor)) {
      plain.data = bytes_of(owner(tensor), *packed).data() + tensor.view_offs;
      plain.buffer = nullptr;
      plain.view_src = nullptr;
    }
    return &plain;
  }

  std::vector<std::byte>& bytes_of(const ggml_tensor& whole, const PackedTensor& packed) {
    for (auto& [tensor, bytes] : owners_) {
      if (tensor == &whole) return bytes;
    }
    auto& bytes = owners_.emplace_back(&whole, ggml_nbytes(&whole)).second;
    packed.read(0, bytes);
    return bytes;
  }

 private:
  std::list<ggml_tensor> tensors_;
  std::list<std::pair<const ggml_tensor*, std::vector<std::byte>>> owners_;
};

}  // namespace

void hand_back(const ggml_compute_params& params, const ggml_tensor& node) {
  settings.barrier(params.threadpool);
  if (params.ith != 0) return;
  ++counts.handed_back;

  PlainCopies copies;
  ggml_tensor* const alone = copies.of(node);
  for (ggml_tensor*& source : alone->src) {
    if (source) source = copies.of(*source);
  }
  ggml_context* const context = ggml_init({ggml_graph_overhead_custom(1, false), nullptr, true});
  ggml_cgraph* const graph = ggml_new_graph_custom(context, 1, false);
  ggml_graph_add_node(graph, alone);

  is_handing_back = true;
  ggml_cplan plan = settings.plan(graph, 1, nullptr);
  std::vector<std::uint8_t> work(plan.work_size);
  plan.work_data = work.data();
  settings.compute(graph, &plan);
  is_handing_back = false;

  ggml_free(context);
  if (const auto packed = packed_owner(node))
    packed->write(0, copies.bytes_of(owner(node), *packed));
}

}  // namespace bitmill::plugin
