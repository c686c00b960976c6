#include <bitmill/checkpoint.hpp>
#include <cmath>
#include <numbers>
#include <set>
#include <string>

#include "model.hpp"

namespace chat {
namespace {

using namespace bitmill;
using nlohmann::json;

/// Takes tensors from a folder, and notices those that nobody asked for.
class FolderLoader {
 public:
  FolderLoader(Context& context, const Checkpoint& checkpoint)
      : context_(context), checkpoint_(checkpoint) {}

  bool has(const std::string& name) const { return checkpoint_.tensor(name + ".weight").ok(); }

  PackedWeights matrix(const std::string& name) {
    const LoadedWeights loaded = take(name + ".weight");  // freed once it is packed
    if (checkpoint_.tensor(name + ".bias").ok()) {  // AutoGPTQ gives every layer one, of zeros
      for (const float value : values(name + ".bias", loaded.view().rows)) {
        if (value != 0)
          throw std::runtime_error("this example has no biases, and " + name + " has one");
      }
    }
    return must(pack(context_, loaded.view()));
  }

  std::vector<float> vector(const std::string& name, std::size_t size) {
    return values(name + ".weight", size);
  }

  /// The scales of activations and of the cache are for engines that round those.
  void finish() const {
    for (const CheckpointTensor& tensor : checkpoint_.tensors()) {
      const std::string name(tensor.name);
      if (!taken_.contains(name) && !name.ends_with("_scale") && !name.ends_with("inv_freq"))
        throw std::runtime_error("this example has no use for " + name +
                                 ", so it cannot run the model");
    }
  }

 private:
  LoadedWeights take(const std::string& name) {
    return must(checkpoint_.load(*taken_.insert(name).first));
  }

  std::vector<float> values(const std::string& name, std::size_t size) {
    const LoadedWeights loaded = take(name);
    std::vector<float> floats(size);
    must(dequantize(loaded.view(), {floats.data(), 1, size}));
    return floats;
  }

  Context& context_;
  const Checkpoint& checkpoint_;
  std::set<std::string> taken_;
};

/// Llama 3 slows the rotations that turned few times within the context of its training.
double slowed(double frequency, const json& rope) {
  const double turns = rope.at("original_max_position_embeddings").get<double>() * frequency /
                       (2 * std::numbers::pi);
  const double few = rope.at("low_freq_factor"), many = rope.at("high_freq_factor");
  return std::lerp(frequency / rope.at("factor").get<double>(), frequency,
                   std::clamp((turns - few) / (many - few), 0.0, 1.0));
}

std::vector<double> frequencies_of(const json& config, std::size_t pairs) {
  json rope = config.value("rope_parameters", config.value("rope_scaling", json()));
  if (rope.is_null()) rope = json::object();
  const std::string type = rope.value("rope_type", rope.value("type", "default"));
  if (type != "default" && type != "llama3")
    throw std::runtime_error("this example has no rope_type " + type);
  const double base = rope.value("rope_theta", config.value("rope_theta", 1e4));
  std::vector<double> frequencies;
  for (std::size_t i = 0; i < pairs; ++i) {
    const double plain = std::pow(base, -static_cast<double>(i) / static_cast<double>(pairs));
    frequencies.push_back(type == "llama3" ? slowed(plain, rope) : plain);
  }
  return frequencies;
}

}  // namespace

Model load_folder(Context& context, const std::filesystem::path& path) {
  const Checkpoint checkpoint = must(Checkpoint::open(path));
  const json& config = checkpoint.config();
  const std::string kind = config.at("model_type");
  if (kind != "llama") throw std::runtime_error("this example runs llama models, and not " + kind);
  if (config.value("hidden_act", "silu") != "silu")
    throw std::runtime_error("this example has only SiLU");

  FolderLoader load(context, checkpoint);
  Model model;
  model.embedding = load.matrix("model.embed_tokens");
  model.output = load.has("lm_head") ? load.matrix("lm_head") : model.embedding;
  const std::size_t width = model.embedding.cols();
  model.output_norm = load.vector("model.norm", width);
  for (int i = 0; i < config.at("num_hidden_layers").get<int>(); ++i) {
    const std::string at = "model.layers." + std::to_string(i) + ".";
    model.layers.push_back(
        {load.vector(at + "input_layernorm", width),
         load.vector(at + "post_attention_layernorm", width), load.matrix(at + "self_attn.q_proj"),
         load.matrix(at + "self_attn.k_proj"), load.matrix(at + "self_attn.v_proj"),
         load.matrix(at + "self_attn.o_proj"), load.matrix(at + "mlp.gate_proj"),
         load.matrix(at + "mlp.up_proj"), load.matrix(at + "mlp.down_proj")});
  }
  load.finish();

  model.heads = config.at("num_attention_heads");
  if (model.heads == 0 || model.layers.empty())
    throw std::runtime_error("the model has no attention");
  model.cache_heads = config.value("num_key_value_heads", model.heads);
  model.head_width = model.layers[0].q.rows() / model.heads;
  model.context_length = config.at("max_position_embeddings");
  model.norm_epsilon = config.at("rms_norm_eps");
  model.frequencies = frequencies_of(config, model.head_width / 2);
  model.pairs_are_neighbours = false;
  return model;
}

}  // namespace chat
