/* Checks and seeded inputs for the tests of bitmill.h. */
#ifndef BITMILL_TESTS_C_FIXTURE_H
#define BITMILL_TESTS_C_FIXTURE_H

#include <bitmill.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { M = 5, N = 64, K = 512 };

static inline void check(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\nlast error: %s\n", line, what, bitmill_last_error());
  exit(1);
}

static inline int mentions(const char* words) {
  return strstr(bitmill_last_error(), words) != NULL;
}

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == BITMILL_OK)
#define FAILS(code, words, call) CHECK((call) == (code) && mentions(words))
#define INVALID(words, call) FAILS(BITMILL_INVALID_ARGUMENT, words, call)

/* Multiples of 1/64 in [-1, 1), which both 16-bit types hold exactly. */
static inline void fill(float* values, size_t count, uint32_t seed) {
  for (size_t i = 0; i < count; ++i) {
    seed = seed * 1664525U + 1013904223U;
    values[i] = (float)(seed >> 25) / 64 - 1;
  }
}

static inline int equal(const float* a, const float* b, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (a[i] != b[i]) return 0;
  }
  return 1;
}

static inline int near(double got, double expected, double tolerance) {
  return fabs(got - expected) <= tolerance * (1 + fabs(expected));
}

static inline bitmill_input input(const float* data, size_t rows, size_t cols) {
  return (bitmill_input){.data = data, .layout = {.rows = rows, .cols = cols}};
}

static inline bitmill_output output(float* data, size_t rows, size_t cols) {
  return (bitmill_output){.data = data, .layout = {.rows = rows, .cols = cols}};
}

static inline bitmill_weights_info described(const bitmill_weights* w) {
  bitmill_weights_info info = {0};
  OK(bitmill_weights_describe(w, &info));
  return info;
}

/* N by K weights in place. */
struct Layer {
  unsigned char bytes[N * K * 2];
  float floats[N * K]; /* What they were quantized from. */
  bitmill_weights_view view;
  bitmill_weights* w;
};

static inline void make_layer(bitmill_context* context, const char* format, uint32_t seed,
                              struct Layer* layer) {
  const bitmill_input in = input(layer->floats, N, K);
  bitmill_weights_view view = {.data = layer->bytes, .rows = N, .cols = K};
  fill(layer->floats, (size_t)N * K, seed);
  OK(bitmill_format_id(format, &view.format));
  OK(bitmill_row_bytes(view.format, K, &view.bytes));
  view.bytes *= N;
  OK(bitmill_quantize(context, &in, view.format, NULL, layer->bytes, view.bytes));
  OK(bitmill_weights_borrow(&view, &layer->w));
  layer->view = view;
}

#endif
