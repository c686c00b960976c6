// Reads Hugging Face folders of safetensors, quantized or not. See docs/checkpoints.md. This header
// alone needs nlohmann/json.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bitmill/checkpoint/stacks.hpp"
#include "bitmill/core/expert_scales.hpp"
#include "bitmill/core/shared.hpp"

namespace bitmill {

class Checkpoint;
class LoadedWeights;

template <>
inline constexpr bool detail::lends_views<Checkpoint> = true;
template <>
inline constexpr bool detail::lends_views<LoadedWeights> = true;

struct CheckpointOptions {
  /// Copies the files instead of mapping them, so that they may change or vanish afterwards.
  bool read_into_memory = false;
};

/// One tensor of the unquantized model, seen as `experts` matrices of `rows` by `cols`.
struct CheckpointTensor {
  std::string_view name;  ///< Any UTF-8 at all: escape it before you print it.
  /// 1 for a vector. The three sizes are 0 for a layer that is not supported.
  std::size_t rows = 0;
  std::size_t cols = 0;
  std::size_t experts = 0;
  bool supported = false;  ///< If not, Checkpoint::weights says why.
  bool quantized = false;
  std::size_t file_bytes = 0;  ///< With its scales and all its other parts.

  /// Unless it is `quantized`, the tensor as the file has it.
  std::string_view type{};
  std::span<const std::size_t> shape{};  ///< Outermost first.
  std::span<const std::byte> bytes{};
};

/// The weights of one tensor. Copies share their memory, and may outlive the Checkpoint.
class LoadedWeights {
 public:
  std::size_t experts() const { return converted_->experts; }

  /// All the experts, one after another in its rows.
  const WeightsView& view() const& { return converted_->view; }

  Result<WeightsView> expert(std::size_t index) const& {
    if (index >= experts())
      return detail::invalid_argument("there is no expert ", index, ": the tensor holds ",
                                      experts());
    WeightsView w = view();
    const std::size_t bytes = w.bytes.size() / experts();
    w.bytes = w.bytes.subspan(index * bytes, bytes);
    w.rows /= experts();
    w.scale *= detail::scale_of_expert(std::exchange(w.expert_scales, {}), index);
    return w;
  }

  // The views of a temporary would end with it.
  void view() const&& = delete;
  void expert(std::size_t) const&& = delete;

 private:
  friend class Checkpoint;
  using Converted = detail::Shared<detail::checkpoint::Converted>;

  LoadedWeights(Converted converted, detail::Owner files)
      : converted_(std::move(converted)), files_(std::move(files)) {}

  Converted converted_;
  detail::Owner files_;  ///< None unless the view lies in them.
};

/// A folder with config.json, and safetensors in one file or in shards.
///
/// Views survive a move of the Checkpoint and end with its life. Any number of threads may use it
/// at once. Mapped files must not change while it is open.
class Checkpoint {
 public:
  /// Checks the config against the headers, and by default reads no weights.
  static Result<Checkpoint> open(const std::filesystem::path& folder,
                                 const CheckpointOptions& options = {}) {
    return detail::or_out_of_memory([&] { return read(folder, options); });
  }

  /// Every tensor, supported or not, in the order of their names.
  std::span<const CheckpointTensor> tensors() const& { return state_->tensors; }

  Result<CheckpointTensor> tensor(std::string_view name) const& {
    const auto found = state_->catalog.find(name);
    if (found == state_->catalog.end()) return no_tensor(name);
    return describe(found->first, found->second);
  }

  /// Moves a tensor's codes into blocks that the result owns. Plain tensors stay in the file. A `*`
  /// in the name stands for 0, 1, 2 and so on, and stacks experts that the file has one by one.
  Result<LoadedWeights> load(std::string_view name) const {
    return detail::or_out_of_memory([&] { return convert(name); });
  }

  /// A matrix, a vector as one row, or one expert. The Checkpoint keeps what this loads.
  Result<WeightsView> weights(std::string_view name, std::size_t expert = 0) const& {
    const auto loaded = kept(name);
    return loaded.ok() ? loaded->expert(expert) : loaded.status();
  }

  /// The same for all the experts, as matmul_experts takes them.
  Result<WeightsView> stacked_weights(std::string_view name) const& {
    const auto loaded = kept(name);
    if (!loaded.ok()) return loaded.status();
    return loaded->view();
  }

  /// As GgufFile::release. Only plain tensors need it, since load() does it for the others.
  void release(std::string_view name) const {
    const auto found = state_->catalog.find(name);
    if (found == state_->catalog.end()) return;
    for (const auto* part : found->second.parts) folder_->release(*part);
  }

  /// config.json. Where Python has written Infinity or NaN, it has null.
  const nlohmann::json& config() const& { return folder_->config; }

  // The views of a temporary would end with it. Keep the Checkpoint in a variable.
  void tensors() const&& = delete;
  void tensor(std::string_view) const&& = delete;
  void weights(std::string_view, std::size_t = 0) const&& = delete;
  void stacked_weights(std::string_view) const&& = delete;
  void config() const&& = delete;

 private:
  using Folder = detail::checkpoint::Folder;
  using Entry = detail::checkpoint::Entry;
  using Converted = detail::checkpoint::Converted;

  struct State {
    detail::checkpoint::Catalog catalog;
    std::vector<CheckpointTensor> tensors;
    std::mutex mutex;
    std::map<std::string, LoadedWeights, std::less<>> kept;
  };

  Checkpoint(detail::Shared<Folder> folder, detail::Shared<State> state)
      : folder_(std::move(folder)), state_(std::move(state)) {}

  static Status no_tensor(std::string_view name) {
    return detail::error(StatusCode::not_found, "there is no tensor ", detail::quote(name));
  }

  static CheckpointTensor describe(std::string_view name, const Entry& entry) {
    CheckpointTensor tensor{
        .name = name, .supported = entry.refusal.ok(), .quantized = entry.quantized};
    for (const auto* part : entry.parts) tensor.file_bytes += part->bytes.size();
    if (entry.layer) {
      tensor.rows = entry.layer->rows;
      tensor.cols = entry.layer->cols;
      tensor.experts = entry.layer->experts;
    }
    if (entry.quantized) return tensor;
    const auto& plain = **entry.parts.begin();
    return {name,  plain.rows(),      plain.cols(), plain.experts(), tensor.supported,
            false, tensor.file_bytes, plain.type,   plain.shape,     plain.bytes};
  }

  static Result<Checkpoint> read(const std::filesystem::path& path,
                                 const CheckpointOptions& options) {
    auto folder = detail::Shared<Folder>::create();
    auto state = detail::Shared<State>::create();
    if (!folder.ok() || !state.ok()) return folder.ok() ? state.status() : folder.status();
    const auto access = options.read_into_memory ? detail::Access::copy : detail::Access::map;
    if (Status status = (*folder)->open(path, access); !status.ok()) return status;
    auto catalog = make_catalog(**folder);
    if (!catalog.ok()) return detail::within(catalog.status(), detail::printable(path));
    (*state)->catalog = *std::move(catalog);
    for (const auto& item : (*state)->catalog)
      (*state)->tensors.push_back(describe(item.first, item.second));
    return Checkpoint(*std::move(folder), *std::move(state));
  }

  Result<LoadedWeights> convert(std::string_view name) const {
    const detail::checkpoint::Catalog& catalog = state_->catalog;
    auto converted = detail::Shared<Converted>::create();
    if (!converted.ok()) return converted.status();
    Status status;
    if (const auto found = catalog.find(name); found != catalog.end()) {
      status = detail::checkpoint::convert(found->second, *folder_, **converted);
    } else if (const auto experts = detail::checkpoint::numbered(catalog, name); !experts.empty()) {
      status = detail::checkpoint::stack(experts, *folder_, **converted);
    } else {
      return no_tensor(name);
    }
    if (!status.ok()) return detail::within(status, "tensor ", detail::quote(name));
    const bool in_place = (*converted)->bytes.data() == nullptr;
    return LoadedWeights(*std::move(converted), in_place ? folder_.owner() : detail::Owner());
  }

  /// Threads convert without the lock. If two convert one tensor, the first result is kept.
  Result<LoadedWeights> kept(std::string_view name) const {
    return detail::or_out_of_memory([&]() -> Result<LoadedWeights> {
      std::unique_lock lock(state_->mutex);
      if (const auto found = state_->kept.find(name); found != state_->kept.end())
        return found->second;
      lock.unlock();
      auto loaded = convert(name);
      if (!loaded.ok()) return loaded;
      lock.lock();
      return state_->kept.emplace(name, *std::move(loaded)).first->second;
    });
  }

  detail::Shared<Folder> folder_;
  detail::Shared<State> state_;
};

}  // namespace bitmill
