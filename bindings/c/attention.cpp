// The functions of bitmill.h for attention.

#include "bitmill/attention.hpp"

#include <bitmill.h>

#include "arguments.hpp"
#include "handles.hpp"

using namespace bitmill;
using namespace bitmill::detail::c;

namespace {

// The library copies each Sequence out byte by byte, so C's array can stand for an array of them.
// Every standard library's span is a pointer and then a size.
static_assert(sizeof(Sequence) == sizeof(bitmill_sequence) &&
              offsetof(Sequence, keys) == offsetof(bitmill_sequence, keys) &&
              offsetof(Sequence, pages) == offsetof(bitmill_sequence, pages) &&
              Sequence::no_page == BITMILL_NO_PAGE);

CacheView cache_of(const bitmill_cache& given) {
  return {Format{given.format}, {static_cast<const std::byte*>(given.data), given.bytes},
          given.rows,           given.heads,
          given.width,          given.pages != 0 ? given.pages : 1,
          given.head_stride,    given.row_stride,
          given.page_stride};
}

Result<AnyMatrix> matrix_of(std::string_view what, const bitmill_input& given) {
  if (given.prepared != nullptr) return detail::invalid_argument(what, " cannot be prepared");
  return any_matrix<AnyMatrix>(what, given.data, given.layout);
}

Result<Attention> attention_of(const bitmill_attention& given) {
  const auto q = matrix_of("Q", given.q);
  const auto y = any_matrix<AnyOutput>("Y", given.y.data, given.y.layout);
  for (const Status& status :
       {check_reserved("the attention", given.reserved), check_reserved("K", given.k.reserved),
        check_reserved("V", given.v.reserved), check_flag("sees_later_keys", given.sees_later_keys),
        q.status(), y.status()}) {
    if (!status.ok()) return status;
  }
  if (given.sequence_count != 0 && given.sequences == nullptr) return is_null("`sequences`");
  const std::size_t heads = given.k.width != 0 ? given.q.layout.cols / given.k.width : 0;
  Attention attention{
      .q = *q,
      .k = cache_of(given.k),
      .v = cache_of(given.v),
      .y = *y,
      .sequences = {reinterpret_cast<const Sequence*>(given.sequences), given.sequence_count},
      .causal = given.sees_later_keys == 0,
      .window = given.window,
      .soft_cap = given.soft_cap,
      .sinks = values_at(given.sinks, heads)};
  if (given.scale != nullptr) attention.scale = detail::read<float>(given.scale);
  if (given.mask == nullptr) return attention;
  const auto mask = matrix_of("the mask", *given.mask);
  if (!mask.ok()) return mask.status();
  attention.mask = *mask;
  return attention;
}

Result<AttentionTask> task_of(const bitmill_attention_task& given) {
  const auto attention = attention_of(given.attention);
  const auto threads = thread_count(given.threads);
  const auto isa = isa_named(given.isa);
  for (const Status& status : {check_reserved("the task", given.reserved), attention.status(),
                               threads.status(), isa.status()}) {
    if (!status.ok()) return status;
  }
  return AttentionTask::create(*attention, {*threads, *isa});
}

}  // namespace

bitmill_status bitmill_attend(bitmill_context* context, const bitmill_attention* attention) {
  BITMILL_REQUIRE(context);
  BITMILL_REQUIRE(attention);
  const auto call = attention_of(*attention);
  return report(call.ok() ? attend(context->value, *call) : call.status());
}

bitmill_status bitmill_attention_workspace(const bitmill_attention_task* task, std::size_t* bytes) {
  BITMILL_REQUIRE(task);
  BITMILL_REQUIRE(bytes);
  const auto made = task_of(*task);
  if (made.ok()) *bytes = made->workspace_bytes();
  return report(made.status());
}

bitmill_status bitmill_attention_prepare(const bitmill_attention_task* task, void* workspace,
                                         std::size_t bytes, std::uint32_t thread,
                                         std::uint32_t threads) {
  BITMILL_REQUIRE(task);
  if (bytes != 0) BITMILL_REQUIRE(workspace);
  const auto made = task_of(*task);
  return report(made.ok() ? made->prepare(bytes_at(workspace, bytes), thread, threads)
                          : made.status());
}

bitmill_status bitmill_attention_compute(const bitmill_attention_task* task, void* workspace,
                                         std::size_t bytes, std::uint32_t thread,
                                         std::uint32_t threads) {
  BITMILL_REQUIRE(task);
  if (bytes != 0) BITMILL_REQUIRE(workspace);
  const auto made = task_of(*task);
  return report(made.ok() ? made->compute(bytes_at(workspace, bytes), thread, threads)
                          : made.status());
}
