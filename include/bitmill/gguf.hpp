// Reads GGUF models in place. See docs/gguf.md.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bitmill/core/linkage.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/core/views.hpp"
#include "bitmill/files/messages.hpp"
#include "bitmill/gguf/hadamard.hpp"
#include "bitmill/gguf/i2_s_order.hpp"
#include "bitmill/gguf/metadata.hpp"
#include "bitmill/gguf/options.hpp"
#include "bitmill/gguf/rotations.hpp"
#include "bitmill/gguf/shards.hpp"
#include "bitmill/gguf/side_scale.hpp"
#include "bitmill/gguf/tensor.hpp"
#include "bitmill/gguf/value.hpp"

namespace bitmill {

class GgufFile;

template <>
inline constexpr bool detail::lends_views<GgufFile> = true;

/// A GGUF model in one file or several, which are mapped or read into memory.
///
/// All that it hands out is a view, which survives a move of the GgufFile and ends with its life.
/// Any number of threads may use it at once. Mapped files must not change while it is open.
class GgufFile {
 public:
  /// Checks the header, and by default reads no weights. Any shard of a split model opens all of
  /// it.
  BITMILL_ENTRY static Result<GgufFile> open(const std::filesystem::path& path,
                                             const GgufOptions& options = {});

  /// Every tensor, supported or not, in the order of the headers.
  std::span<const GgufTensor> tensors() const& { return {tensors_.begin(), tensors_.size()}; }

  /// The entry of tensors() with that name.
  Result<GgufTensor> tensor(std::string_view name) const& {
    const Entry* const entry = index_.find(name);
    if (entry == nullptr) return no_tensor(name);
    return detail::gguf::describe(*entry);
  }

  /// A matrix, a vector as one row, or one expert of a 3-D tensor. For an unsupported tensor, the
  /// status says why.
  BITMILL_ENTRY Result<WeightsView> weights(std::string_view name, std::size_t expert = 0) const&;

  /// All the experts of a tensor, one after another in its rows, as matmul_experts takes them.
  BITMILL_ENTRY Result<WeightsView> stacked_weights(std::string_view name) const&;

  /// Gives a mapped tensor's pages back to the system, as when it has been packed. Its views stay
  /// valid, and would read the file again. An unknown name does nothing.
  void release(std::string_view name) const {
    const auto found = tensor(name);
    if (!found.ok()) return;
    for (const detail::gguf::Shard& shard : shards_) shard.file.release(found->bytes);
  }

  /// Every key with its value, in the order of the header. A split model has its first shard's.
  std::span<const GgufKeyValue> metadata() const& { return metadata_.entries(); }

  /// The value of a key, converted as by GgufValue::as. An absent key is StatusCode::not_found.
  template <detail::gguf::MetadataType T>
  Result<T> get(std::string_view key) const& {
    return metadata_.get<T>(key);
  }

  /// What keeps the model as a whole from being used as it was opened. Most models have none; show
  /// them to the user.
  std::span<const std::string> warnings() const& { return warnings_; }

  // The views of a temporary would end with it. Keep the GgufFile in a variable.
  void tensors() const&& = delete;
  void tensor(std::string_view) const&& = delete;
  void weights(std::string_view, std::size_t = 0) const&& = delete;
  void stacked_weights(std::string_view) const&& = delete;
  void metadata() const&& = delete;
  template <class T>
  requires std::same_as<T, std::string_view> || std::same_as<T, GgufArray>
  void get(std::string_view) const&& = delete;
  void warnings() const&& = delete;

 private:
  using Entry = detail::gguf::TensorEntry;
  using Index = detail::gguf::TensorIndex;

  GgufFile() = default;

  static Status no_tensor(std::string_view name) {
    return detail::error(StatusCode::not_found, "there is no tensor ", detail::quote(name));
  }

  static Result<GgufFile> read(const std::filesystem::path& path, const GgufOptions& options) {
    using detail::Access;
    const bool reorders = options.i2_s_order == I2sOrder::arm;
    if (!reorders && options.i2_s_order != I2sOrder::x86) {
      return detail::invalid_argument("there is no order of I2_S numbered ",
                                      static_cast<int>(options.i2_s_order));
    }
    const Access access = options.read_into_memory || reorders ? Access::copy : Access::map;
    auto shards = detail::gguf::open_shards(path, access);
    if (!shards.ok()) return shards.status();
    if (reorders) {
      for (detail::gguf::Shard& shard : *shards) detail::gguf::reorder_arm_tensors(shard);
    }

    GgufFile file;
    file.shards_ = std::move(*shards);
    file.metadata_ = std::move(file.shards_[0].header.metadata);
    if (Status status = file.index_tensors(); !status.ok()) {
      return detail::within(status, detail::printable(path));
    }
    if (!options.caller_applies_hadamard) file.find_rotations();
    if (Status status = file.list_tensors(); !status.ok()) return status;
    return {std::move(file)};
  }

  Result<WeightsView> one_expert(std::string_view name, std::size_t expert) const {
    const Entry* const entry = index_.find(name);
    if (entry == nullptr) return no_tensor(name);
    auto view = detail::gguf::expert_weights(*entry, expert);
    if (!view.ok()) return view;

    if (const Entry* const scales = side_scales(*entry)) {
      const auto scale = detail::gguf::side_scale(*scales, *entry, expert, view->scale);
      if (!scale.ok()) return scale.status();
      view->scale = *scale;
    }
    return view;
  }

  Result<WeightsView> all_experts(std::string_view name) const {
    auto stack = weights(name);
    if (!stack.ok()) return stack;
    const Entry& entry = *index_.find(name);
    const std::size_t experts = entry.experts();
    // The scales bound this loop, as they take room in the file. Empty experts take none.
    const Entry* const scales = side_scales(entry);
    bool scales_differ = false;
    for (std::size_t expert = 1; scales != nullptr && expert < scales->weights(); ++expert) {
      const auto other = one_expert(name, expert);
      if (!other.ok()) return other.status();
      scales_differ = scales_differ || other->scale != stack->scale;
    }
    if (scales_differ) {
      stack->scale = detail::gguf::expert_weights(entry, 0)->scale;  // without a side scale
      stack->expert_scales = {reinterpret_cast<const float*>(scales->room.data()), experts};
    }
    if (stack->rows != 0 && experts > max_rows / stack->rows) {
      return detail::error(StatusCode::unsupported, "tensor ", detail::quote(name), " has ",
                           experts, " x ", stack->rows, " rows; the limit is ", max_rows);
    }
    stack->bytes = {stack->bytes.data(), stack->bytes.size() * experts};
    stack->rows *= experts;
    return stack;
  }

  /// The tensor with the scales of these weights, or null.
  const Entry* side_scales(const Entry& weights) const {
    const Entry* const scales = index_.find(detail::gguf::side_scale_name(weights.name));
    return scales != nullptr && detail::gguf::is_side_scale(*scales, weights) ? scales : nullptr;
  }

  Status index_tensors() {
    detail::Array<Entry*> entries;
    if (Status status = entries.allocate(shards_[0].split.model_tensors); !status.ok())
      return status;
    std::size_t next = 0;
    for (detail::gguf::Shard& shard : shards_) {
      for (Entry& entry : shard.header.tensors) entries[next++] = &entry;
    }
    index_ = Index(std::move(entries));
    if (const Entry* twice = index_.duplicate()) {
      return detail::invalid_file("duplicate tensor ", detail::quote(twice->name));
    }
    return {};
  }

  void find_rotations() {
    if (!detail::gguf::has_hadamard_keys(metadata_)) return;
    if (detail::gguf::mark_rotated(metadata_, index_)) {
      rotations_.attach(metadata_, index_);
      if (std::ranges::none_of(index_.items(), &Entry::rotated)) return;
    }
    warnings_.emplace_back(
        "weights of this model are stored in a rotated basis, and are refused unless the caller "
        "applies the Hadamard transform that its prism.hadamard.* keys describe");
  }

  Status list_tensors() {
    if (Status status = tensors_.allocate(index_.items().size()); !status.ok()) return status;
    std::size_t next = 0;
    for (const detail::gguf::Shard& shard : shards_) {
      for (const Entry& entry : shard.header.tensors)
        tensors_[next++] = detail::gguf::describe(entry);
    }
    return {};
  }

  detail::Array<detail::gguf::Shard> shards_;  ///< Own the bytes that the rest borrows.
  detail::gguf::Metadata metadata_;
  detail::Array<GgufTensor> tensors_;
  Index index_;
  detail::gguf::Rotations rotations_;
  std::vector<std::string> warnings_;
};

#if BITMILL_DEFINES
Result<GgufFile> GgufFile::open(const std::filesystem::path& path, const GgufOptions& options) {
  return detail::or_out_of_memory([&] { return read(path, options); });
}

Result<WeightsView> GgufFile::weights(std::string_view name, std::size_t expert) const& {
  return detail::or_out_of_memory([&] { return one_expert(name, expert); });
}

Result<WeightsView> GgufFile::stacked_weights(std::string_view name) const& {
  return detail::or_out_of_memory([&] { return all_experts(name); });
}
#endif

}  // namespace bitmill
