/* The tests of attention and of loops on a context. */
#ifndef BITMILL_TESTS_C_ATTENTION_H
#define BITMILL_TESTS_C_ATTENTION_H

#include "fixture.h"

/* Two pages of two keys, and queries of zeros, which average the values that they see. */
static void attention_on(bitmill_context* on) {
  static const float q[2 * 8], sink = 0, mask[2 * 3] = {0, 0, 0, -INFINITY, 0, 0};
  float cache[4 * 8], out[2 * 8];
  for (int row = 0; row < 4; ++row) {
    for (int col = 0; col < 8; ++col) cache[row * 8 + col] = (float)(6 * row);
  }
  int32_t pages[] = {1, 0};
  const bitmill_sequence sequence = {.tokens = 2, .keys = 3, .pages = pages, .page_count = 2};
  const bitmill_cache kv = {
      .data = cache, .bytes = sizeof cache, .rows = 2, .heads = 1, .width = 8, .pages = 2};
  bitmill_attention call = {.q = input(q, 2, 8),
                            .k = kv,
                            .v = kv,
                            .y = output(out, 2, 8),
                            .sequences = &sequence,
                            .sequence_count = 1};
  OK(bitmill_attend(on, &call));
  CHECK(out[0] == 15 && out[15] == 10);

  const bitmill_input hides_one = input(mask, 2, 3);
  call.sees_later_keys = 1;
  call.mask = &hides_one;
  call.sinks = &sink;
  const bitmill_attention_task task = {.attention = call};
  size_t bytes = 0;
  OK(bitmill_attention_workspace(&task, &bytes));
  void* workspace = malloc(bytes);
  OK(bitmill_attention_prepare(&task, workspace, bytes, 0, 1));
  OK(bitmill_attention_compute(&task, workspace, bytes, 0, 1));
  free(workspace);
  CHECK(out[0] == 7.5F && out[15] == 6);

  pages[1] = 2;
  INVALID("entry 1", bitmill_attend(on, &call));
  call.k.reserved[0] = 1;
  FAILS(BITMILL_UNSUPPORTED, "reserved", bitmill_attend(on, &call));
  CHECK(out[0] == 7.5F);
}

static void add_indices(void* user, size_t begin, size_t end, uint32_t thread) {
  for (size_t i = begin; i < end; ++i) ((size_t*)user)[thread] += i;
}

static void loops_on(bitmill_context* two_threads) {
  size_t sums[2] = {0};
  OK(bitmill_parallel_for(two_threads, 101, add_indices, sums));
  CHECK(sums[0] + sums[1] == 5050);
  INVALID("`body`", bitmill_parallel_for(two_threads, 1, NULL, sums));
}

#endif
