// A GGUF writer for tests. It checks nothing, so it writes damaged files as readily as sound ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "bitmill/gguf.hpp"

namespace bitmill::test {

template <class Number>
std::string encode(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

inline std::string encode_string(std::string_view text) {
  return encode<std::uint64_t>(text.size()).append(text);
}

inline std::string encode_array(GgufType type, const std::vector<std::string>& elements) {
  std::string bytes = encode(type) + encode<std::uint64_t>(elements.size());
  for (const std::string& element : elements) bytes += element;
  return bytes;
}

/// Bytes that differ from seed to seed, so that a view of the wrong place cannot compare equal.
inline std::string noise(std::size_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

/// A header that states these counts, followed by `filler` zeros.
inline std::string counts(std::uint64_t tensors, std::uint64_t keys, std::size_t filler) {
  return "GGUF" + encode(3U) + encode(tensors) + encode(keys) + std::string(filler, '\0');
}

struct GgufWriter {
  struct Tensor {
    std::string name;
    Format format;
    std::vector<std::uint64_t> shape;  ///< Innermost first.
    std::string data;
    std::optional<std::uint64_t> stated_offset;  ///< Replaces the true one in the header.
  };

  std::uint32_t version = 3;
  std::size_t alignment = 32;
  std::vector<std::string> keys;
  std::vector<Tensor> tensors;

  GgufWriter& key(std::string_view name, GgufType type, const std::string& value) {
    keys.push_back(encode_string(name) + encode(type) + value);
    return *this;
  }

  GgufWriter& tensor(const std::string& name, Format format,
                     const std::vector<std::uint64_t>& shape, std::size_t size) {
    const auto seed = static_cast<unsigned>(std::hash<std::string>()(name));
    tensors.push_back({name, format, shape, noise(size, seed), std::nullopt});
    return *this;
  }

  GgufWriter& align(std::uint32_t to) {
    alignment = to;
    return key("general.alignment", GgufType::u32, encode(to));
  }

  GgufWriter& split(std::uint16_t index, std::uint16_t count, std::int32_t model_tensors) {
    return key("split.no", GgufType::u16, encode(index))
        .key("split.count", GgufType::u16, encode(count))
        .key("split.tensors.count", GgufType::i32, encode(model_tensors));
  }

  /// Without the padding that follows it.
  std::string header() const {
    std::string out = "GGUF" + encode(version) + encode<std::uint64_t>(tensors.size()) +
                      encode<std::uint64_t>(keys.size());
    for (const std::string& entry : keys) out += entry;
    std::uint64_t offset = 0;
    for (const Tensor& entry : tensors) {
      out += encode_string(entry.name) + encode(static_cast<std::uint32_t>(entry.shape.size()));
      for (const std::uint64_t length : entry.shape) out += encode(length);
      out += encode(entry.format) + encode(entry.stated_offset.value_or(offset));
      offset += padded(entry.data).size();
    }
    return out;
  }

  std::string bytes() const {
    std::string out = padded(header());
    for (const Tensor& entry : tensors) out += padded(entry.data);
    return out;
  }

  std::string padded(std::string part) const {
    while (part.size() % alignment != 0) part += '\0';
    return part;
  }
};

}  // namespace bitmill::test
