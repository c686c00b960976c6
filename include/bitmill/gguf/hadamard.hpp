// Finds the weights that a model stores in a rotated basis. Their products are right only if X has
// been through the Hadamard transform that the prism.hadamard.* keys describe.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "bitmill/gguf/header.hpp"
#include "bitmill/gguf/metadata.hpp"
#include "bitmill/gguf/value.hpp"

namespace bitmill::detail::gguf {

inline bool has_hadamard_keys(const Metadata& metadata) {
  const auto entries = metadata.entries();
  return std::any_of(entries.begin(), entries.end(), [](const GgufKeyValue& entry) {
    return entry.key.starts_with("prism.hadamard.");
  });
}

/// Marks the tensors that a key lists. Returns whether that key is a list of names.
inline bool mark_listed(const Metadata& metadata, std::string_view key, TensorIndex& tensors) {
  const Result<GgufArray> names = metadata.get<GgufArray>(key);
  if (!names.ok() || names->element_type() != GgufType::string) return false;
  for (const GgufValue name : *names) {
    if (TensorEntry* tensor = tensors.find(*name.as<std::string_view>())) tensor->rotated = true;
  }
  return true;
}

/// Sets `rotated` on the tensors that the keys list. If they do not say which in a way that this
/// reader knows, it is set on every matrix, and the result is false.
inline bool mark_rotated(const Metadata& metadata, TensorIndex& tensors) {
  constexpr std::uint32_t newest_version = 2;
  constexpr std::string_view looked_up = "prism.hadamard.inverse_weight_names";
  const auto version = metadata.get<std::uint32_t>("prism.hadamard.version");
  const bool understood =
      version.ok() && *version <= newest_version &&
      mark_listed(metadata, "prism.hadamard.weight_names", tensors) &&
      (!metadata.contains(looked_up) || mark_listed(metadata, looked_up, tensors));
  for (TensorEntry* tensor : tensors.items()) {
    // In version 2 the embedding is also the output layer, which no list names.
    const bool tied = understood && *version == 2 && tensor->name == "token_embd.weight";
    if (tied || (!understood && tensor->rank > 1)) tensor->rotated = true;
  }
  return understood;
}

}  // namespace bitmill::detail::gguf
