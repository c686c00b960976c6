// Sharing a product out among a context's threads, in the context's memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "bitmill/core/checked.hpp"
#include "bitmill/cpu/context.hpp"
#include "bitmill/cpu/parts.hpp"

namespace bitmill::detail {

/// Calls `prepare(token, thread)` for each of `m` tokens of `cols` columns.
template <class Prepare>
void for_each_token(ThreadPool& pool, std::size_t m, std::size_t cols, const Prepare& prepare) {
  const std::size_t per_item = ceil_div(least_item / 8, cols);  // rounding costs many products
  pool.for_ranges(
      ceil_div(m, per_item), [&](std::size_t begin, std::size_t end, std::size_t thread) {
        const Range taken = Range{0, m}.piece(begin * per_item, (end - begin) * per_item);
        for (std::size_t token = taken.begin; token < taken.end; ++token) prepare(token, thread);
      });
}

/// Makes room for `thread_bytes` a thread at the start of the context's scratch memory, and returns
/// room for `m` tokens of `token_bytes` each.
inline Result<std::byte*> reserve_scratch(ContextState& context, std::size_t thread_bytes,
                                          std::size_t m, std::size_t token_bytes) {
  const std::size_t workspaces = context.pool.threads() * thread_bytes;
  const auto tokens = checked_mul(m, token_bytes);
  const auto total = tokens ? checked_add(*tokens, workspaces) : tokens;
  if (Status status = context.scratch.reserve(total.value_or(SIZE_MAX)); !status.ok())
    return status;
  return context.scratch.data() + workspaces;
}

/// Calls `work(tokens, rows, scratch)` on parts that cover Y, once reserve_scratch has made room.
template <class Work>
void for_each_part(ContextState& context, const Parts& parts, const Work& work) {
  context.pool.for_ranges(
      parts.items(), [&](std::size_t begin, std::size_t end, std::size_t thread) {
        std::byte* const own = context.scratch.data() + thread * parts.thread_bytes();
        parts.for_each({begin, end}, [&](Range tokens, Range rows) { work(tokens, rows, own); });
      });
}

}  // namespace bitmill::detail
