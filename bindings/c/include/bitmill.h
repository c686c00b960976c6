/* bitmill from C99: Y[M,N] = X[M,K] * transpose(W[N,K]). See docs/c.md.
 *
 * - A call that fails leaves its outputs untouched, and bitmill_last_error() says why.
 * - A field left at zero has its default, and so have all the options behind a null pointer.
 * - `reserved` fields must be zero. They let later versions add options without moving any.
 * - Other pointers must not be null unless a comment says so. Destroying null does nothing.
 * - Matrices, weights, ids and workspaces need no alignment.
 */
#ifndef BITMILL_H
#define BITMILL_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(BITMILL_BUILDING_DLL)
#define BITMILL_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define BITMILL_API __attribute__((visibility("default")))
#else
#define BITMILL_API
#endif

#ifdef __cplusplus
extern "C" {
#endif
/* NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C */

/* ---- Errors and versions ---- */

typedef int32_t bitmill_status;
enum {
  BITMILL_OK = 0,
  BITMILL_INVALID_ARGUMENT = 1,
  BITMILL_UNSUPPORTED = 2,
  BITMILL_NOT_FOUND = 3,
  BITMILL_IO_ERROR = 4,
  BITMILL_INVALID_FILE = 5,
  BITMILL_RESOURCE_EXHAUSTED = 6,
  BITMILL_DEVICE_ERROR = 7 /* Only from bitmill_cuda.h. */
};

/* The message of this thread's latest failure, until its next one. Never null. */
BITMILL_API const char* bitmill_last_error(void);

/* It changes only when programs must be compiled again. */
#define BITMILL_ABI_VERSION 1
BITMILL_API int32_t bitmill_abi_version(void);

/* ---- Contexts: threads and scratch memory, for one call at a time ---- */

typedef struct bitmill_context bitmill_context;

enum { BITMILL_ALL_CPUS = -1 };

typedef struct bitmill_context_options {
  int32_t threads; /* The caller's included, or BITMILL_ALL_CPUS. 0 is 1. */
  const char* isa; /* "portable", "avx2" and so on. Null is the best. */
  uint64_t reserved[1];
  /* Null, or on Linux a CPU to pin each of the `threads` to. The first is left to the caller. */
  const unsigned* cpus;
#if UINTPTR_MAX == UINT32_MAX
  uint32_t padding; /* The pointer has taken the place of 64 reserved bits. */
#endif
} bitmill_context_options;

typedef struct bitmill_context_info {
  int32_t threads;
  const char* isa;
  size_t scratch_bytes;
  uint64_t reserved[2];
} bitmill_context_info;

BITMILL_API bitmill_status bitmill_context_create(const bitmill_context_options* options,
                                                  bitmill_context** context);
BITMILL_API bitmill_status bitmill_context_describe(const bitmill_context* context,
                                                    bitmill_context_info* info);
/* Frees the scratch memory, which the next product allocates anew. */
BITMILL_API bitmill_status bitmill_context_release_scratch(bitmill_context* context);
BITMILL_API void bitmill_context_destroy(bitmill_context* context);

/* Calls `body` on the context's threads, for ranges that cover 0 to `count` once. `user` may be
 * null. */
typedef void (*bitmill_loop_body)(void* user, size_t begin, size_t end, uint32_t thread);
BITMILL_API bitmill_status bitmill_parallel_for(bitmill_context* context, size_t count,
                                                bitmill_loop_body body, void* user);

/* ---- Row-major matrices, which are borrowed ---- */

enum { BITMILL_FLOAT32 = 0, BITMILL_FLOAT16 = 1, BITMILL_BFLOAT16 = 2 };

typedef struct bitmill_layout {
  size_t rows, cols;
  size_t stride;       /* Elements from one row to the next. 0 is `cols`. */
  size_t seq;          /* If not 0, the rows are a batch of sequences of this many. */
  size_t batch_stride; /* Elements from one sequence to the next. 0 is `seq * stride`. */
  int32_t type;        /* BITMILL_FLOAT32 and so on. */
} bitmill_layout;

typedef struct bitmill_prepared bitmill_prepared;

typedef struct bitmill_input {
  const void* data;
  bitmill_layout layout;
  const bitmill_prepared* prepared; /* As the X of a product, in place of the other two. */
} bitmill_input;

typedef struct bitmill_output {
  void* data;
  bitmill_layout layout;
} bitmill_output;

/* ---- Formats, whose numbers below 160 are GGUF's tensor type ids ---- */

typedef struct bitmill_format_info {
  uint32_t format;
  const char* name;
  size_t block_weights, block_bytes;
  int32_t can_quantize, takes_importance;
  uint64_t reserved[2];
} bitmill_format_info;

/* The list of the formats. Count up from 0 until BITMILL_NOT_FOUND. */
BITMILL_API bitmill_status bitmill_format_at(size_t index, bitmill_format_info* info);

/* From "Q4_K" and the like, and back. An unknown id is named "unknown". */
BITMILL_API bitmill_status bitmill_format_id(const char* name, uint32_t* format);
BITMILL_API const char* bitmill_format_name(uint32_t format);
BITMILL_API bitmill_status bitmill_row_bytes(uint32_t format, size_t cols, size_t* bytes);

/* Quantizes a matrix of any type on the context's threads. `importance` is null, or one value a
 * column. */
BITMILL_API bitmill_status bitmill_quantize(bitmill_context* context, const bitmill_input* in,
                                            uint32_t format, const float* importance, void* out,
                                            size_t out_bytes);

/* ---- Weights, which any number of threads may use at once ---- */

typedef struct bitmill_weights bitmill_weights;

typedef struct bitmill_weights_view {
  uint32_t format;
  const void* data;
  size_t bytes;
  size_t rows, cols;
  size_t row_stride;  /* In bytes. 0 is no gaps. */
  const float* scale; /* One factor for every weight, read at once. Null is 1. */
  uint64_t reserved[2];
} bitmill_weights_view;

enum { BITMILL_IN_PLACE = 0, BITMILL_PACKED = 1, BITMILL_TERNARY = 2 };

typedef struct bitmill_weights_info {
  int32_t kind;    /* BITMILL_IN_PLACE and so on. */
  uint32_t format; /* UINT32_MAX for BITMILL_TERNARY. */
  size_t rows, cols;
  uint64_t reserved[2];
} bitmill_weights_info;

enum { BITMILL_PACK_EXPAND_CODEBOOKS = 1 };

/* How a row's threshold is chosen. The last three take a parameter. */
enum {
  BITMILL_CALIBRATE_ABS_MEAN = 0,
  BITMILL_CALIBRATE_ABS_MAX = 1,
  BITMILL_CALIBRATE_BITNET = 2,
  BITMILL_CALIBRATE_PERCENTILE = 3,
  BITMILL_CALIBRATE_MEAN_STD = 4,
  BITMILL_CALIBRATE_MANUAL = 5
};

typedef struct bitmill_ternary_options {
  const double* sparsity_threshold; /* The share of zeros that gets index lists. Null is 0.8. */
  size_t metadata_chunk_size;       /* The columns of one activity bitmap. 0 is 2048. */
  int32_t without_bitmaps;          /* 0 or 1. Without them no empty tile is skipped. */
  uint64_t reserved[2];
} bitmill_ternary_options;

/* Borrows the view's data, which must outlive the result. */
BITMILL_API bitmill_status bitmill_weights_borrow(const bitmill_weights_view* view,
                                                  bitmill_weights** weights);

/* These three own their results. The first two take weights in place, and lose nothing. */
BITMILL_API bitmill_status bitmill_weights_pack(const bitmill_weights* weights, uint32_t flags,
                                                bitmill_weights** packed);
BITMILL_API bitmill_status bitmill_weights_to_ternary(const bitmill_weights* weights,
                                                      const bitmill_ternary_options* options,
                                                      bitmill_weights** ternary);
BITMILL_API bitmill_status bitmill_weights_ternarize(const bitmill_input* floats,
                                                     int32_t calibration, double parameter,
                                                     const bitmill_ternary_options* options,
                                                     bitmill_weights** ternary);

/* bitmill_weights_pack on a context's threads. */
BITMILL_API bitmill_status bitmill_weights_pack_on(bitmill_context* context,
                                                   const bitmill_weights* weights, uint32_t flags,
                                                   bitmill_weights** packed);

/* A slice of weights in place or packed shares their bytes, and either may be destroyed first. Its
 * columns go by whole blocks, and packed rows by sixteens. A ternary slice is a copy, cut anywhere.
 */
BITMILL_API bitmill_status bitmill_weights_slice_rows(const bitmill_weights* weights, size_t first,
                                                      size_t count, bitmill_weights** slice);
BITMILL_API bitmill_status bitmill_weights_slice_cols(const bitmill_weights* weights, size_t first,
                                                      size_t count, bitmill_weights** slice);

BITMILL_API bitmill_status bitmill_weights_describe(const bitmill_weights* weights,
                                                    bitmill_weights_info* info);
BITMILL_API void bitmill_weights_destroy(bitmill_weights* weights);

/* Writes all the weights, of any kind, as 32-bit floats. */
BITMILL_API bitmill_status bitmill_dequantize(const bitmill_weights* weights,
                                              const bitmill_output* out);

/* Row i of `out` becomes row ids[i] of weights of any kind. */
BITMILL_API bitmill_status bitmill_gather_rows(const bitmill_weights* weights, const int32_t* ids,
                                               size_t count, const bitmill_output* out);

/* ---- Products ---- */

enum { BITMILL_MAX_PROJECTIONS = 8 };

enum {
  BITMILL_NONLINEARITY_AUTOMATIC = 0, /* SiLU for a gate, and otherwise none. */
  BITMILL_NONLINEARITY_NONE = 1,
  BITMILL_NONLINEARITY_SILU = 2,
  BITMILL_NONLINEARITY_GELU = 3,
  BITMILL_NONLINEARITY_GELU_TANH = 4,
  BITMILL_NONLINEARITY_RELU = 5,
  BITMILL_NONLINEARITY_RELU_SQUARED = 6,
  BITMILL_NONLINEARITY_CLAMPED_SILU = 7
};

/* Which rows of `w` are the gate, where it holds both gate and up. */
enum { BITMILL_GATE_ROWS_NONE = 0, BITMILL_GATE_ROWS_FIRST_HALF = 1, BITMILL_GATE_ROWS_EVEN = 2 };

/* The further stages of a projection, as docs/epilogues.md describes them. Any pointer may be null.
 */
typedef struct bitmill_epilogue {
  int32_t nonlinearity;
  int32_t gate_rows;
  const float* clamp;     /* One value. Null is 7. */
  const float* gate_bias; /* This and the next three have one value for each row of `w`. */
  const float* up_bias;
  const float* row_scales;
  const float* gate_scales;
  const float* expert_weights; /* Laid out like the ids. Y then has a row for each token. */
  uint64_t reserved[2];
} bitmill_epilogue;

/* y = [y +] scale * ([silu(x gate^T) *] x w^T) + bias, unless the epilogue says otherwise. */
typedef struct bitmill_projection {
  const bitmill_weights* w;
  bitmill_output y;
  const bitmill_weights* gate; /* May be null. */
  const float* scale;          /* One value. Null is 1. */
  const float* bias;           /* One value for each column of y, for each expert. May be null. */
  int32_t accumulate;          /* 0 or 1. */
  uint64_t reserved[1];
  const bitmill_epilogue* epilogue; /* May be null. */
#if UINTPTR_MAX == UINT32_MAX
  uint32_t padding; /* The pointer has taken the place of 64 reserved bits. */
#endif
} bitmill_projection;

/* Each w, gate and bias is then `experts` of them stacked. Y has a row for each id, and X one for
 * each id or for each token. */
typedef struct bitmill_routing {
  const int32_t* ids; /* [tokens, slots]. An id of -1 skips its slot. */
  size_t tokens, slots, experts;
  size_t stride; /* Ids from one token to the next. 0 is `slots`. */
  uint64_t reserved[2];
} bitmill_routing;

enum {
  BITMILL_ACTIVATIONS_AUTOMATIC = 0,
  BITMILL_ACTIVATIONS_F32 = 1,
  BITMILL_ACTIVATIONS_INT8 = 2,
  BITMILL_ACTIVATIONS_TERNARY = 3,
  BITMILL_ACTIVATIONS_INT8_OUTLIERS = 4,
  BITMILL_ACTIVATIONS_BF16 = 5
};

typedef struct bitmill_matmul_options {
  int32_t activations;
  float ternary_threshold;
  const bitmill_routing* routing; /* For a mixture of experts. */
  uint64_t reserved[1];
  uint64_t batch_invariant; /* 0 or 1. On a GPU, 1 gives a row the same bits at every M. */
} bitmill_matmul_options;

BITMILL_API bitmill_status bitmill_matmul(bitmill_context* context, const bitmill_input* x,
                                          const bitmill_projection* projections, size_t count,
                                          const bitmill_matmul_options* options);

/* X, rounded once for later products with these weights or others of their formats. */
BITMILL_API bitmill_status bitmill_prepared_create(bitmill_prepared** prepared);
BITMILL_API bitmill_status bitmill_prepared_fill(bitmill_prepared* prepared,
                                                 bitmill_context* context, const bitmill_input* x,
                                                 const bitmill_weights* const* weights,
                                                 size_t count,
                                                 const bitmill_matmul_options* options);
BITMILL_API void bitmill_prepared_destroy(bitmill_prepared* prepared);

/* ---- A product on the caller's threads and memory ---- */

typedef struct bitmill_task {
  bitmill_input x;
  const bitmill_projection* projections;
  size_t count;
  bitmill_matmul_options options;
  int32_t threads; /* The most that will run it. 0 is 1. */
  const char* isa; /* Null is the best. */
  uint64_t reserved[2];
} bitmill_task;

/* All `threads` threads prepare, wait for each other at a barrier of yours, and then compute, with
 * equal tasks and one workspace. Nothing is allocated. */
BITMILL_API bitmill_status bitmill_task_workspace(const bitmill_task* task, size_t* bytes);
BITMILL_API bitmill_status bitmill_task_prepare(const bitmill_task* task, void* workspace,
                                                size_t bytes, uint32_t thread, uint32_t threads);
BITMILL_API bitmill_status bitmill_task_compute(const bitmill_task* task, void* workspace,
                                                size_t bytes, uint32_t thread, uint32_t threads);

/* ---- Attention, as docs/attention.md describes it ---- */

/* Keys or values: [pages, rows, heads, width]. */
typedef struct bitmill_cache {
  uint32_t format; /* F32, F16, BF16, Q8_0, Q4_0 or IQ4_NL. */
  const void* data;
  size_t bytes;
  size_t rows, heads, width;
  size_t pages;                                /* 0 is 1. */
  size_t head_stride, row_stride, page_stride; /* In bytes. 0 is no gaps. */
  uint64_t reserved[2];
} bitmill_cache;

enum { BITMILL_NO_PAGE = -1 };

typedef struct bitmill_sequence {
  size_t tokens, keys;  /* Its rows of Q, and its length with them. */
  const int32_t* pages; /* Without any, sequence i lies in page i. */
  size_t page_count;
} bitmill_sequence;

typedef struct bitmill_attention {
  bitmill_input q;
  bitmill_cache k, v;
  bitmill_output y;
  const bitmill_sequence* sequences; /* Without any, there is one that fills the first page. */
  size_t sequence_count;
  int32_t sees_later_keys; /* 0 is causal, and 1 is not. */
  size_t window;
  const bitmill_input* mask; /* May be null. */
  const float* scale;        /* One value. Null is 1 / sqrt(k.width). */
  float soft_cap;
  const float* sinks; /* One for each head of Q. May be null. */
  uint64_t reserved[4];
} bitmill_attention;

BITMILL_API bitmill_status bitmill_attend(bitmill_context* context,
                                          const bitmill_attention* attention);

/* The same in the phases of a bitmill_task. */
typedef struct bitmill_attention_task {
  bitmill_attention attention;
  int32_t threads; /* The most that will run it. 0 is 1. */
  const char* isa; /* Null is the best. */
  uint64_t reserved[2];
} bitmill_attention_task;

BITMILL_API bitmill_status bitmill_attention_workspace(const bitmill_attention_task* task,
                                                       size_t* bytes);
BITMILL_API bitmill_status bitmill_attention_prepare(const bitmill_attention_task* task,
                                                     void* workspace, size_t bytes, uint32_t thread,
                                                     uint32_t threads);
BITMILL_API bitmill_status bitmill_attention_compute(const bitmill_attention_task* task,
                                                     void* workspace, size_t bytes, uint32_t thread,
                                                     uint32_t threads);

/* ---- GGUF files. Names and strings from one are valid until it is closed. ---- */

typedef struct bitmill_gguf bitmill_gguf;

typedef struct bitmill_string {
  const char* data; /* Any bytes at all, with no zero after them. */
  size_t length;
} bitmill_string;

typedef struct bitmill_tensor {
  bitmill_string name;
  uint32_t format;
  int32_t supported; /* If 0, bitmill_gguf_weights says why. */
  size_t rows, cols, experts;
  uint64_t reserved[2];
} bitmill_tensor;

#define BITMILL_ALL_EXPERTS SIZE_MAX

/* The CPU on which BitNet made a file's I2_S weights. See docs/gguf.md. */
enum { BITMILL_I2_S_X86 = 0, BITMILL_I2_S_ARM = 1 };

typedef struct bitmill_gguf_options {
  int32_t read_into_memory; /* 0 or 1. A copy lets the files change, and a mapping does not. */
  int32_t caller_applies_hadamard; /* 0 or 1. If 0, bitmill applies it. */
  int32_t i2_s_order;              /* BITMILL_I2_S_ARM also reads the files into memory. */
  uint64_t reserved[2];
} bitmill_gguf_options;

/* The path is UTF-8 on Windows. The first call takes the default options. */
BITMILL_API bitmill_status bitmill_gguf_open(const char* path, bitmill_gguf** file);
BITMILL_API bitmill_status bitmill_gguf_open_with(const char* path,
                                                  const bitmill_gguf_options* options,
                                                  bitmill_gguf** file);
BITMILL_API void bitmill_gguf_close(bitmill_gguf* file);

/* Weights in place: expert 0 of a matrix, any one of a 3-D tensor, or BITMILL_ALL_EXPERTS stacked.
 * They and their slices outlive the close: the file stays mapped until the last is destroyed. */
BITMILL_API bitmill_status bitmill_gguf_weights(const bitmill_gguf* file, const char* name,
                                                size_t expert, bitmill_weights** weights);

/* Count up from 0 until BITMILL_NOT_FOUND. A warning says what keeps the model as a whole from
 * being used as it was opened: show it to the user. */
BITMILL_API bitmill_status bitmill_gguf_tensor(const bitmill_gguf* file, size_t index,
                                               bitmill_tensor* tensor);
BITMILL_API bitmill_status bitmill_gguf_warning(const bitmill_gguf* file, size_t index,
                                                bitmill_string* warning);

/* The value of a metadata key. */
BITMILL_API bitmill_status bitmill_gguf_integer(const bitmill_gguf* file, const char* key,
                                                int64_t* value);
BITMILL_API bitmill_status bitmill_gguf_boolean(const bitmill_gguf* file, const char* key,
                                                int32_t* value);
BITMILL_API bitmill_status bitmill_gguf_real(const bitmill_gguf* file, const char* key,
                                             double* value);
BITMILL_API bitmill_status bitmill_gguf_string(const bitmill_gguf* file, const char* key,
                                               bitmill_string* value);

/* The values of a key that holds an array. `count` must be its length. */
BITMILL_API bitmill_status bitmill_gguf_array_length(const bitmill_gguf* file, const char* key,
                                                     size_t* length);
BITMILL_API bitmill_status bitmill_gguf_integers(const bitmill_gguf* file, const char* key,
                                                 int64_t* values, size_t count);
BITMILL_API bitmill_status bitmill_gguf_booleans(const bitmill_gguf* file, const char* key,
                                                 int32_t* values, size_t count);
BITMILL_API bitmill_status bitmill_gguf_reals(const bitmill_gguf* file, const char* key,
                                              double* values, size_t count);
BITMILL_API bitmill_status bitmill_gguf_strings(const bitmill_gguf* file, const char* key,
                                                bitmill_string* values, size_t count);

/* NOLINTEND(modernize-use-using,readability-identifier-naming) */
#ifdef __cplusplus
}
#endif
#endif
