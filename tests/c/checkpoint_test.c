/* bitmill_checkpoint.h, from C99. */

#include <bitmill_checkpoint.h>

#include "fixture.h"

#define FOLDER BITMILL_ROOT "/tests/data/checkpoints/gptq_4_order"

enum { rows = 32, cols = 192 };

int main(void) {
  bitmill_checkpoint* checkpoint = NULL;
  FAILS(BITMILL_NOT_FOUND, "config.json", bitmill_checkpoint_open(BITMILL_ROOT, NULL, &checkpoint));
  FAILS(
      BITMILL_UNSUPPORTED, "reserved",
      bitmill_checkpoint_open(FOLDER, &(bitmill_checkpoint_options){.reserved = {1}}, &checkpoint));
  OK(bitmill_checkpoint_open(FOLDER, NULL, &checkpoint));

  bitmill_checkpoint_entry entry = {0};
  bitmill_string config = {0};
  OK(bitmill_checkpoint_tensor(checkpoint, 0, &entry));
  CHECK(entry.name.length == 12 && strncmp(entry.name.data, "layer.weight", 12) == 0);
  CHECK(entry.supported && entry.quantized && entry.rows == rows && entry.cols == cols);
  FAILS(BITMILL_NOT_FOUND, "no tensor 1", bitmill_checkpoint_tensor(checkpoint, 1, &entry));
  OK(bitmill_checkpoint_config(checkpoint, &config));
  CHECK(config.length > 22 && strncmp(config.data, "{\"quantization_config\"", 22) == 0);

  bitmill_weights *whole = NULL, *half = NULL;
  INVALID("no expert 1", bitmill_checkpoint_weights(checkpoint, "layer.weight", 1, &whole));
  OK(bitmill_checkpoint_weights(checkpoint, "layer.weight", 0, &whole));
  OK(bitmill_weights_slice_rows(whole, 0, rows / 2, &half));
  bitmill_checkpoint_close(checkpoint);
  bitmill_weights_destroy(whole);

  static float values[rows / 2 * cols], expected[rows / 2 * cols];
  const bitmill_output out = output(values, rows / 2, cols);
  OK(bitmill_dequantize(half, &out));
  bitmill_weights_destroy(half);
  FILE* const file = fopen(FOLDER "/expected.values", "rb");
  CHECK(file != NULL && fread(expected, sizeof expected, 1, file) == 1);
  fclose(file);
  for (int i = 0; i < rows / 2 * cols; ++i) CHECK(values[i] == expected[i]);
  return 0;
}
