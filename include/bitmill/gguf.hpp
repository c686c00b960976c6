// Reads GGUF models in place. See docs/gguf.md.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bitmill/core/status.hpp"
#include "bitmill/core/views.hpp"
#include "bitmill/gguf/messages.hpp"
#include "bitmill/gguf/metadata.hpp"
#include "bitmill/gguf/name_index.hpp"
#include "bitmill/gguf/shards.hpp"
#include "bitmill/gguf/side_scale.hpp"
#include "bitmill/gguf/tensor.hpp"
#include "bitmill/gguf/value.hpp"

namespace bitmill {

/// A memory-mapped GGUF model, in one file or several.
///
/// All that it hands out is a view, which survives a move of the GgufFile and ends with its life.
/// Any number of threads may use it at once. The files must not change while it is open.
class GgufFile {
 public:
  /// Checks the header and reads no weights. Any shard of a split model opens all of it.
  static Result<GgufFile> open(const std::filesystem::path& path) {
    return detail::or_out_of_memory([&] { return read(path); });
  }

  /// Every tensor, supported or not, in the order of the headers.
  std::span<const GgufTensor> tensors() const { return {tensors_.begin(), tensors_.size()}; }

  /// The entry of tensors() with that name.
  Result<GgufTensor> tensor(std::string_view name) const {
    const Entry* const entry = index_.find(name);
    if (entry == nullptr) return no_tensor(name);
    return detail::gguf::describe(*entry);
  }

  /// A matrix, a vector as one row, or one expert of a 3-D tensor. For an unsupported tensor, the
  /// status says why.
  Result<WeightsView> weights(std::string_view name, std::size_t expert = 0) const {
    return detail::or_out_of_memory([&] { return one_expert(name, expert); });
  }

  /// All the experts of a tensor, one after another in its rows, as matmul_experts takes them.
  Result<WeightsView> stacked_weights(std::string_view name) const {
    return detail::or_out_of_memory([&] { return all_experts(name); });
  }

  /// Every key with its value, in the order of the header. A split model has its first shard's.
  std::span<const GgufKeyValue> metadata() const { return metadata_.entries(); }

  /// The value of a key, converted as by GgufValue::as. An absent key is StatusCode::not_found.
  template <detail::gguf::MetadataType T>
  Result<T> get(std::string_view key) const {
    return metadata_.get<T>(key);
  }

  /// Reasons why plain products with these weights would not give the model's results. Most
  /// models have none; show them to the user.
  std::span<const std::string> warnings() const { return warnings_; }

 private:
  using Entry = detail::gguf::TensorEntry;
  using Index = detail::gguf::NameIndex<Entry, &Entry::name>;

  GgufFile() = default;

  static Status no_tensor(std::string_view name) {
    return detail::error(StatusCode::not_found, "there is no tensor ", detail::gguf::quote(name));
  }

  static Result<GgufFile> read(const std::filesystem::path& path) {
    auto shards = detail::gguf::open_shards(path);
    if (!shards.ok()) return shards.status();
    GgufFile file;
    file.shards_ = std::move(*shards);
    file.metadata_ = std::move(file.shards_[0].header.metadata);
    if (Status status = file.list_tensors(); !status.ok()) {
      return detail::gguf::within(status, detail::gguf::printable(path));
    }
    file.collect_warnings();
    return file;
  }

  Result<WeightsView> one_expert(std::string_view name, std::size_t expert) const {
    const Entry* const entry = index_.find(name);
    if (entry == nullptr) return no_tensor(name);
    auto view = detail::gguf::expert_weights(*entry, expert);
    if (!view.ok()) return view;

    if (const Entry* const scales = side_scales(name, view->format)) {
      const auto scale = detail::gguf::side_scale(*scales, entry->experts(), expert);
      if (!scale.ok())
        return detail::gguf::within(scale.status(), "tensor ", detail::gguf::quote(name));
      view->scale = *scale;
    }
    return view;
  }

  Result<WeightsView> all_experts(std::string_view name) const {
    auto stack = weights(name);
    if (!stack.ok()) return stack;
    const std::size_t experts = index_.find(name)->experts();
    // The scales bound this loop, as they take room in the file. Empty experts take none.
    const Entry* const scales = side_scales(name, stack->format);
    for (std::size_t expert = 1; scales != nullptr && expert < scales->weights(); ++expert) {
      const auto scale = detail::gguf::side_scale(*scales, experts, expert);
      if (!scale.ok())
        return detail::gguf::within(scale.status(), "tensor ", detail::gguf::quote(name));
      if (*scale != stack->scale) {
        return detail::error(StatusCode::unsupported, "the experts of tensor ",
                             detail::gguf::quote(name),
                             " have scales of their own, so take them one by one");
      }
    }
    if (stack->rows != 0 && experts > max_rows / stack->rows) {
      return detail::error(StatusCode::unsupported, "tensor ", detail::gguf::quote(name), " has ",
                           experts, " x ", stack->rows, " rows; the limit is ", max_rows);
    }
    stack->bytes = {stack->bytes.data(), stack->bytes.size() * experts};
    stack->rows *= experts;
    return stack;
  }

  /// The tensor with the scales of these weights, or null.
  const Entry* side_scales(std::string_view name, Format format) const {
    return format == Format::NVFP4 ? index_.find(detail::gguf::side_scale_name(name)) : nullptr;
  }

  Status list_tensors() {
    const std::size_t count = shards_[0].split.model_tensors;
    detail::Array<const Entry*> entries;
    if (Status status = entries.allocate(count); !status.ok()) return status;
    if (Status status = tensors_.allocate(count); !status.ok()) return status;
    std::size_t next = 0;
    for (const detail::gguf::Shard& shard : shards_) {
      for (const Entry& entry : shard.header.tensors) {
        entries[next] = &entry;
        tensors_[next++] = detail::gguf::describe(entry);
      }
    }
    index_ = Index(std::move(entries));
    if (const Entry* twice = index_.duplicate()) {
      return detail::gguf::invalid_file("duplicate tensor ", detail::gguf::quote(twice->name));
    }
    return {};
  }

  void collect_warnings() {
    const auto entries = metadata();
    if (std::any_of(entries.begin(), entries.end(), [](const GgufKeyValue& entry) {
          return entry.key.starts_with("prism.hadamard.");
        })) {
      warnings_.emplace_back(
          "weights of this model are stored in a rotated basis: apply the Hadamard transform that "
          "its prism.hadamard.* keys describe to the activations first; bitmill does not");
    }
  }

  detail::Array<detail::gguf::Shard> shards_;  ///< Own the mappings that the rest borrows.
  detail::gguf::Metadata metadata_;
  detail::Array<GgufTensor> tensors_;
  Index index_;
  std::vector<std::string> warnings_;
};

}  // namespace bitmill
