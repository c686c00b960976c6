/* Runs one product through the C library. */

#include <bitmill.h>
#include <stdio.h>

int main(void) {
  const float weights[2] = {2, 3}, x[2] = {10, 100};
  float y = 0;
  bitmill_weights_view view = {.data = weights, .bytes = sizeof weights, .rows = 1, .cols = 2};
  bitmill_context* context = NULL;
  bitmill_weights* w = NULL;

  bitmill_status status = bitmill_context_create(NULL, &context);
  if (!status) status = bitmill_format_id("F32", &view.format);
  if (!status) status = bitmill_weights_borrow(&view, &w);
  const bitmill_input in = {.data = x, .layout = {.rows = 1, .cols = 2}};
  const bitmill_projection out = {.w = w, .y = {.data = &y, .layout = {.rows = 1, .cols = 1}}};
  if (!status) status = bitmill_matmul(context, &in, &out, 1, NULL);
  printf("y = %g %s\n", y, bitmill_last_error());

  bitmill_weights_destroy(w);
  bitmill_context_destroy(context);
  return !status && y == 320 ? 0 : 1;
}
