/* Hugging Face folders from C99. See docs/checkpoints.md. The library has these functions if it was
 * built with BITMILL_CHECKPOINTS, and they follow the rules at the top of bitmill.h. */
#ifndef BITMILL_CHECKPOINT_H
#define BITMILL_CHECKPOINT_H

#include "bitmill.h"

#ifdef __cplusplus
extern "C" {
#endif
/* NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C */

/* Names and strings from one are valid until it is closed. */
typedef struct bitmill_checkpoint bitmill_checkpoint;

typedef struct bitmill_checkpoint_options {
  int32_t read_into_memory; /* 0 or 1. A copy lets the files change, and a mapping does not. */
  uint64_t reserved[2];
} bitmill_checkpoint_options;

typedef struct bitmill_checkpoint_entry {
  bitmill_string name;
  int32_t supported; /* If 0, bitmill_checkpoint_weights says why. */
  int32_t quantized;
  size_t rows, cols, experts;
  uint64_t reserved[2];
} bitmill_checkpoint_entry;

/* The path is UTF-8 on Windows. `options` may be null. */
BITMILL_API bitmill_status bitmill_checkpoint_open(const char* folder,
                                                   const bitmill_checkpoint_options* options,
                                                   bitmill_checkpoint** checkpoint);
BITMILL_API void bitmill_checkpoint_close(bitmill_checkpoint* checkpoint);

/* The list of the tensors. Count up from 0 until BITMILL_NOT_FOUND. */
BITMILL_API bitmill_status bitmill_checkpoint_tensor(const bitmill_checkpoint* checkpoint,
                                                     size_t index, bitmill_checkpoint_entry* entry);

/* Expert 0 of a matrix, any one of a 3-D tensor, or BITMILL_ALL_EXPERTS stacked. Each call loads
 * the whole tensor anew. The weights own their memory, and they and their slices outlive the close.
 */
BITMILL_API bitmill_status bitmill_checkpoint_weights(const bitmill_checkpoint* checkpoint,
                                                      const char* name, size_t expert,
                                                      bitmill_weights** weights);

/* config.json, as strict JSON. */
BITMILL_API bitmill_status bitmill_checkpoint_config(const bitmill_checkpoint* checkpoint,
                                                     bitmill_string* json);

/* NOLINTEND(modernize-use-using,readability-identifier-naming) */
#ifdef __cplusplus
}
#endif

#endif
