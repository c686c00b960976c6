#include <bitmill/gguf.hpp>
#include <cmath>
#include <set>
#include <string>

#include "model.hpp"

namespace chat {
namespace {

using namespace bitmill;

/// Takes tensors from a file, and notices those that nobody asked for.
class GgufLoader {
 public:
  GgufLoader(Context& context, const GgufFile& file) : context_(context), file_(file) {}

  bool has(const std::string& name) const { return file_.tensor(name + ".weight").ok(); }

  PackedWeights matrix(const std::string& name) { return must(pack(context_, take(name))); }

  std::vector<float> vector(const std::string& name, std::size_t size) {
    std::vector<float> values(size);
    must(dequantize(take(name), {values.data(), 1, size}));
    return values;
  }

  void finish() const {
    for (const GgufTensor& tensor : file_.tensors()) {
      const std::string name(tensor.name);
      if (!taken_.contains(name) && !name.ends_with("scale"))
        throw std::runtime_error("this example has no use for " + name +
                                 ", so it cannot run the model");
    }
  }

 private:
  WeightsView take(const std::string& name) {
    return must(file_.weights(*taken_.insert(name + ".weight").first));
  }

  Context& context_;
  const GgufFile& file_;
  std::set<std::string> taken_;
};

template <class T>
T get_or(const GgufFile& file, const char* key, T absent) {
  const Result<T> value = file.get<T>(key);
  return value.status().code() == StatusCode::not_found ? absent : must(value);
}

}  // namespace

Model load_gguf(Context& context, const std::filesystem::path& path) {
  const GgufFile file = must(GgufFile::open(path));
  const std::string kind(must(file.get<std::string_view>("general.architecture")));
  if (kind != "llama") throw std::runtime_error("this example runs llama models, and not " + kind);
  if (get_or<std::string_view>(file, "llama.rope.scaling.type", "none") != "none")
    throw std::runtime_error("this example has no llama.rope.scaling.type");

  GgufLoader load(context, file);
  Model model;
  model.embedding = load.matrix("token_embd");
  model.output = load.has("output") ? load.matrix("output") : model.embedding;
  const std::size_t width = model.embedding.cols();
  model.output_norm = load.vector("output_norm", width);
  for (int i = 0; i < must(file.get<int>("llama.block_count")); ++i) {
    const std::string at = "blk." + std::to_string(i) + ".";
    model.layers.push_back({load.vector(at + "attn_norm", width),
                            load.vector(at + "ffn_norm", width), load.matrix(at + "attn_q"),
                            load.matrix(at + "attn_k"), load.matrix(at + "attn_v"),
                            load.matrix(at + "attn_output"), load.matrix(at + "ffn_gate"),
                            load.matrix(at + "ffn_up"), load.matrix(at + "ffn_down")});
  }

  model.heads = must(file.get<std::size_t>("llama.attention.head_count"));
  if (model.heads == 0 || model.layers.empty())
    throw std::runtime_error("the model has no attention");
  model.cache_heads = get_or(file, "llama.attention.head_count_kv", model.heads);
  model.head_width = model.layers[0].q.rows() / model.heads;
  model.context_length = must(file.get<std::size_t>("llama.context_length"));
  model.norm_epsilon = must(file.get<float>("llama.attention.layer_norm_rms_epsilon"));

  const std::size_t pairs = get_or(file, "llama.rope.dimension_count", model.head_width) / 2;
  if (2 * pairs > model.head_width) throw std::runtime_error("the rotation is wider than a head");
  const double base = get_or(file, "llama.rope.freq_base", 1e4);
  const auto divisors =
      load.has("rope_freqs") ? load.vector("rope_freqs", pairs) : std::vector(pairs, 1.0F);
  for (std::size_t i = 0; i < pairs; ++i)
    model.frequencies.push_back(
        std::pow(base, -static_cast<double>(i) / static_cast<double>(pairs)) / divisors[i]);
  load.finish();
  return model;
}

}  // namespace chat
