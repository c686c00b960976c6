// The arguments of attention, once they are known to agree.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "bitmill/core/attention.hpp"
#include "bitmill/formats/format_set.hpp"

namespace bitmill::detail {

inline constexpr FormatSet cache_format_set = formats_where([](const FormatInfo& info) {
  return std::find(cache_formats.begin(), cache_formats.end(), info.format) != cache_formats.end();
});

/// The view with all its strides, and with just the bytes that it spans.
inline Result<CacheView> checked_cache(std::string_view what, CacheView cache) {
  if (Status status =
          check_listed(cache_format_set, cache.format, "attention", StatusCode::unsupported);
      !status.ok())
    return status;
  if (cache.heads == 0 || cache.heads > max_heads)
    return invalid_argument(what, " must have 1 to ", max_heads, " heads, got ", cache.heads);
  if (cache.rows > max_rows || cache.pages > max_rows) {
    return invalid_argument(what, " has ", cache.pages, " pages of ", cache.rows,
                            " rows; the limit for each is ", max_rows);
  }
  const auto info = format_info(cache.format);
  if (!info) return row_bytes(cache.format, 0).status();
  const std::size_t unit = (std::max)(info->block_weights, std::size_t{8});
  if (cache.width == 0 || cache.width > max_head_width || cache.width % unit != 0) {
    return invalid_argument("a head of ", what, " in ", info->name, " must be a multiple of ", unit,
                            " wide, up to ", max_head_width, ", got ", cache.width);
  }

  // Each axis may lie inside or outside the others, so only the span of them all is checked.
  const std::size_t head_bytes = cache.width / info->block_weights * info->block_bytes;
  std::optional<std::size_t> span = head_bytes, whole = head_bytes;
  for (const auto& [count, stride] : {std::pair{cache.heads, &cache.head_stride},
                                      {cache.rows, &cache.row_stride},
                                      {cache.pages, &cache.page_stride}}) {
    if (!span || !whole) break;
    if (*stride == 0) *stride = *whole;
    if (*stride < head_bytes) {
      return invalid_argument(what, " has a stride of ", *stride, " bytes, less than the ",
                              head_bytes, " of a head");
    }
    span = checked_extent(count, *stride, *span);
    const auto along = checked_mul(count, *stride);
    whole = along ? std::optional((std::max)(*whole, *along)) : along;
  }
  if (!span || !whole) return invalid_argument(what, " does not fit in memory with its strides");
  if (*span > cache.bytes.size()) {
    return invalid_argument(what, " has ", cache.pages, " pages of ", cache.rows,
                            " rows, which span ", *span, " bytes, but got ", cache.bytes.size());
  }
  if (*span != 0 && cache.bytes.data() == nullptr) return invalid_argument(what, " has no data");
  cache.bytes = cache.bytes.first(*span);
  return cache;
}

/// The rows of a matrix of any kind of float.
template <class Byte>
struct TypedRows {
  Rows<Byte> rows{};
  Element element = Element::f32;

  std::size_t cols() const { return rows.length / size_of(element); }
  Byte* at(std::size_t row, std::size_t col) const { return rows[row] + col * size_of(element); }

  template <class Any>
  Status take(std::string_view what, const Any& any, std::size_t col_limit) {
    const auto checked = ViewAccess::view(any).checked(what, col_limit);
    if (checked.ok()) *this = {*checked, ViewAccess::view(any).element};
    return checked.status();
  }
};

struct CheckedAttention {
  TypedRows<const std::byte> q;
  TypedRows<std::byte> y;
  std::optional<TypedRows<const std::byte>> mask;
  CacheView k;
  CacheView v;
  std::span<const Sequence> sequences;
  std::span<const float> sinks;
  bool causal = true;
  std::size_t window = 0;
  float scale = 1;
  float soft_cap = 0;
  std::size_t heads = 0;  ///< Of Q.

  std::size_t tokens() const { return q.rows.count; }
  std::size_t group() const { return heads / k.heads; }
  std::size_t sequence_count() const { return (std::max)(sequences.size(), std::size_t{1}); }
  Sequence sequence(std::size_t index) const {
    return sequences.empty() ? Sequence{tokens(), k.rows}
                             : read<Sequence>(sequences.data() + index);
  }

  /// Checks all but what the sequences hold.
  Status check(const Attention& given) {
    sequences = given.sequences;
    sinks = given.sinks;
    causal = given.causal;
    window = given.window;
    soft_cap = given.soft_cap;
    if (Status status = check_caches(given); !status.ok()) return status;
    if (Status status = check_matrices(given); !status.ok()) return status;
    scale = given.scale.value_or(1 / std::sqrt(static_cast<float>(k.width)));
    if (!is_finite(scale)) return invalid_argument("the scale is not finite");
    if (!is_finite(soft_cap) || soft_cap < 0)
      return invalid_argument("the soft cap must be finite, and 0 or more");
    if (window != 0 && !causal)
      return invalid_argument("a window of ", window, " needs causal attention; use a mask");
    if (!sinks.empty() && sinks.size() != heads)
      return invalid_argument("Q has ", heads, " heads, but there are ", sinks.size(), " sinks");
    if ((!sinks.empty() && !sinks.data()) || (!sequences.empty() && !sequences.data()))
      return invalid_argument("the sinks or the sequences are null");
    if (sequences.size() > max_rows)
      return invalid_argument("there are ", sequences.size(), " sequences; the limit is ",
                              max_rows);
    if (const char* input = read_in(y.rows)) return invalid_argument("Y overlaps ", input);
    return {};
  }

  Status check_sequences() const {
    std::size_t taken = 0;
    for (std::size_t index = 0; index < sequence_count(); ++index) {
      const Sequence one = sequence(index);
      if (one.tokens > tokens() - taken)
        return invalid_argument("the sequences have more tokens than the ", tokens(), " rows of Q");
      taken += one.tokens;
      if (Status status = check_sequence(index, one); !status.ok()) return status;
    }
    if (taken == tokens()) return {};
    return invalid_argument("the sequences have ", taken, " tokens, but Q has ", tokens(), " rows");
  }

  /// The name of what attention reads in `memory`, or null.
  const char* read_in(const OutputRows& memory) const {
    if (overlap(q.rows, memory)) return "Q";
    if (overlap(as_row(k.bytes), memory)) return "K";
    if (overlap(as_row(v.bytes), memory)) return "V";
    if (mask && overlap(mask->rows, memory)) return "the mask";
    if (overlap(as_row(std::as_bytes(sinks)), memory)) return "the sinks";
    return overlap(as_row(std::as_bytes(sequences)), memory) ? "the sequences" : nullptr;
  }

 private:
  Status check_caches(const Attention& given) {
    const auto keys = checked_cache("K", given.k), values = checked_cache("V", given.v);
    if (!keys.ok() || !values.ok()) return keys.ok() ? values.status() : keys.status();
    k = *keys;
    v = *values;
    if (k.pages == v.pages && k.rows == v.rows && k.heads == v.heads) return {};
    return invalid_argument("K has ", k.pages, " pages of ", k.rows, " rows and ", k.heads,
                            " heads, but V ", v.pages, " of ", v.rows, " and ", v.heads);
  }

  Status check_matrices(const Attention& given) {
    if (Status status = q.take("Q", given.q, max_cols); !status.ok()) return status;
    if (Status status = y.take("Y", given.y, max_cols); !status.ok()) return status;
    heads = q.cols() / k.width;
    if (heads == 0 || q.cols() % (k.heads * k.width) != 0) {
      return invalid_argument("Q has ", q.cols(), " columns, which is no multiple of K's ", k.heads,
                              " heads of ", k.width);
    }
    if (heads > max_heads)
      return invalid_argument("Q has ", heads, " heads; the limit is ", max_heads);
    if (y.rows.count != tokens() || y.cols() != heads * v.width) {
      return invalid_argument("Y must be ", tokens(), " x ", heads * v.width, ", got ",
                              y.rows.count, " x ", y.cols());
    }
    if (!given.mask) return {};
    if (Status status = mask.emplace().take("the mask", *given.mask, max_rows); !status.ok())
      return status;
    if (mask->rows.count == tokens()) return {};
    return invalid_argument("Q has ", tokens(), " rows, but the mask ", mask->rows.count);
  }

  Status check_sequence(std::size_t index, const Sequence& one) const {
    const auto refuse = [&](const auto&... cause) {
      return invalid_argument("sequence ", index, " has ", one.keys, " keys, ", cause...);
    };
    if (one.keys > max_rows) return refuse("and the limit is ", max_rows);
    if (causal && one.tokens > one.keys) return refuse("fewer than its ", one.tokens, " tokens");
    if (one.keys == 0) return {};
    if (mask && one.keys > mask->cols()) return refuse("but the mask ", mask->cols(), " columns");
    if (one.pages.empty()) {
      if (index >= k.pages) return refuse("no page table, and no page of its own among ", k.pages);
      return one.keys <= k.rows ? Status() : refuse("but its page ", k.rows, " rows");
    }
    if (k.rows == 0 || ceil_div(one.keys, k.rows) > one.pages.size())
      return refuse("but only ", one.pages.size(), " pages of ", k.rows, " rows");
    if (one.pages.data() == nullptr) return refuse("but its page table is null");
    const auto table = one.pages.first(ceil_div(one.keys, k.rows));
    if (overlap(as_row(std::as_bytes(table)), y.rows))
      return invalid_argument("Y overlaps a page table");
    for (std::size_t i = 0; i < table.size(); ++i) {
      const auto page = read<std::int32_t>(table.data() + i);
      if (page != Sequence::no_page && (page < 0 || static_cast<std::size_t>(page) >= k.pages)) {
        return invalid_argument("entry ", i, " of the page table of sequence ", index, " is ", page,
                                ", but the cache has ", k.pages, " pages");
      }
    }
    return {};
  }
};

}  // namespace bitmill::detail
