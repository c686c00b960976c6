// What describes attention: Y = softmax(scale * Q * transpose(K) + mask) * V, head by head.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "bitmill/core/any_view.hpp"

namespace bitmill {

inline constexpr std::array cache_formats{Format::F32,  Format::F16,  Format::BF16,
                                          Format::Q8_0, Format::Q4_0, Format::IQ4_NL};

inline constexpr std::size_t max_heads = 4096;
inline constexpr std::size_t max_head_width = 1024;

/// A borrowed cache of keys or of values: [pages, rows, heads, width], with a row for each token.
/// A stride of 0 leaves no gaps.
struct CacheView {
  Format format = Format::F16;  ///< One of `cache_formats`.
  std::span<const std::byte> bytes;
  std::size_t rows = 0;  ///< In each page.
  std::size_t heads = 0;
  std::size_t width = 0;  ///< Of a head: a multiple of 8, and of the format's block.
  std::size_t pages = 1;
  std::size_t head_stride = 0;  ///< In bytes, like the next two.
  std::size_t row_stride = 0;
  std::size_t page_stride = 0;
};

/// Some consecutive rows of Q, and the rows of the cache that they attend to.
struct Sequence {
  /// In place of a page that the sequence no longer has. Its keys are hidden.
  static constexpr std::int32_t no_page = -1;

  std::size_t tokens = 0;  ///< Its rows of Q, which stand for the last of its keys.
  std::size_t keys = 0;    ///< Its length, these tokens included.
  /// The pages that hold its keys, in order. If it is empty, sequence i lies in page i.
  std::span<const std::int32_t> pages{};
};

struct Attention {
  /// [tokens, heads * k.width]. Each head of K and V serves equally many consecutive heads of Q.
  AnyMatrix q;
  CacheView k;
  CacheView v;
  AnyOutput y;  ///< [tokens, heads * v.width]

  /// They divide the rows of Q among them. If it is empty, there is one that fills the first page.
  std::span<const Sequence> sequences{};

  bool causal = true;      ///< Whether a token sees no key after its own.
  std::size_t window = 0;  ///< If not 0, a token sees only so many keys, up to its own.
  /// [tokens, keys or more], added to the scores of every head. Minus infinity hides a key.
  std::optional<AnyMatrix> mask{};

  std::optional<float> scale{};  ///< By default 1 / sqrt(k.width).
  float soft_cap = 0;  ///< If not 0, a score s becomes soft_cap * tanh(s / soft_cap), unmasked.
  std::span<const float> sinks{};  ///< Empty, or for each head the score of a key without a value.
};

}  // namespace bitmill
