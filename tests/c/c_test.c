/* bitmill.h, from C99. The argument names the test to run. */

#include <pthread.h>

#include "attention.h"
#include "fixture.h"

static bitmill_context* context;
static struct Layer q4, q8;
static float x[M * K], y[M * N];
static float y4[M * N], y8[M * N]; /* The plain products of x with the two layers. */
static float values[N * K];
static bitmill_input all_x;
static bitmill_output all_y, all_values;

static void multiply(bitmill_input in, const bitmill_weights* w, float* out, int32_t activations) {
  const bitmill_projection projection = {.w = w,
                                         .y = output(out, in.layout.rows, described(w).rows)};
  const bitmill_matmul_options options = {.activations = activations};
  OK(bitmill_matmul(context, &in, &projection, 1, &options));
}

/* Compares a product with unrounded x against sums over the dequantized weights. */
static void check_product(const bitmill_weights* w) {
  OK(bitmill_dequantize(w, &all_values));
  multiply(all_x, w, y, BITMILL_ACTIVATIONS_F32);
  for (int i = 0; i < M * N; ++i) {
    double sum = 0;
    for (int k = 0; k < K; ++k) sum += (double)x[i / N * K + k] * values[i % N * K + k];
    CHECK(near(y[i], sum, 1e-4));
  }
}

static void contexts(void) {
  bitmill_context* made = NULL;
  bitmill_context_info info = {0};
  CHECK(bitmill_abi_version() == BITMILL_ABI_VERSION);
  OK(bitmill_context_describe(context, &info));
  CHECK(info.threads == 2 && info.scratch_bytes > 0);
  OK(bitmill_context_release_scratch(context));
  OK(bitmill_context_describe(context, &info));
  CHECK(info.scratch_bytes == 0);

  OK(bitmill_context_create(NULL, &made));
  OK(bitmill_context_describe(made, &info));
  CHECK(info.threads == 1);
  bitmill_context_destroy(made);

  bitmill_context_options options = {.threads = BITMILL_ALL_CPUS, .isa = "portable"};
  OK(bitmill_context_create(&options, &made));
  OK(bitmill_context_describe(made, &info));
  CHECK(info.threads >= 1 && strcmp(info.isa, "portable") == 0);
  bitmill_context_destroy(made);

  made = NULL;
  INVALID("-2 threads", bitmill_context_create(&(bitmill_context_options){.threads = -2}, &made));
  INVALID("mmx", bitmill_context_create(&(bitmill_context_options){.isa = "mmx"}, &made));
  const unsigned far_cpu = 99999;
  options.cpus = &far_cpu;
  INVALID("their number", bitmill_context_create(&options, &made));
#ifdef __linux__
  options.threads = 1;
  INVALID("CPU 99999", bitmill_context_create(&options, &made));
#endif
  options.reserved[0] = 1;
  FAILS(BITMILL_UNSUPPORTED, "reserved", bitmill_context_create(&options, &made));
  CHECK(made == NULL);
}

static void quantizing(void) {
  const bitmill_input in = input(q4.floats, N, K);
  uint32_t format = 0;
  size_t bytes = 0;
  OK(bitmill_dequantize(q8.w, &all_values));
  for (int i = 0; i < N * K; ++i) CHECK(near(values[i], q8.floats[i], 1.0 / 200));
  CHECK(q4.view.format == 12 && strcmp(bitmill_format_name(12), "Q4_K") == 0);
  CHECK(strcmp(bitmill_format_name(999), "unknown") == 0);

  /* Columns that matter come out closer. */
  float importance[K];
  double errors[2] = {0, 0};
  for (int k = 0; k < K; ++k) importance[k] = k % 16 == 0 ? 100 : 1;
  for (int weighted = 0; weighted < 2; ++weighted) {
    OK(bitmill_quantize(context, &in, 12, weighted ? importance : NULL, q4.bytes, q4.view.bytes));
    OK(bitmill_dequantize(q4.w, &all_values));
    for (int i = 0; i < N * K; i += 16) errors[weighted] += fabsf(values[i] - q4.floats[i]);
  }
  CHECK(errors[1] < 0.9 * errors[0]);

  INVALID("288", bitmill_row_bytes(12, 288, &bytes));
  INVALID("got 10", bitmill_quantize(context, &in, 12, NULL, q4.bytes, 10));
  FAILS(BITMILL_NOT_FOUND, "Q9_9", bitmill_format_id("Q9_9", &format));
  OK(bitmill_format_id("IQ1_S", &format));
  FAILS(BITMILL_UNSUPPORTED, "IQ1_S",
        bitmill_quantize(context, &in, format, NULL, q4.bytes, sizeof q4.bytes));
}

static void format_list(void) {
  bitmill_format_info info;
  size_t count = 0, bytes = 0;
  for (; bitmill_format_at(count, &info) == BITMILL_OK; ++count) {
    CHECK(strcmp(info.name, bitmill_format_name(info.format)) == 0);
    OK(bitmill_row_bytes(info.format, 3 * info.block_weights, &bytes));
    CHECK(bytes == 3 * info.block_bytes);
    if (strcmp(info.name, "Q4_K") == 0) CHECK(info.can_quantize && info.takes_importance);
    if (strcmp(info.name, "IQ1_S") == 0) CHECK(!info.can_quantize);
  }
  CHECK(count == 52 && mentions("there are 52"));
}

static void kinds(void) {
  bitmill_weights *packed = NULL, *ternary = NULL, *scaled = NULL;
  check_product(q4.w);
  OK(bitmill_weights_pack_on(context, q4.w, 0, &packed));
  CHECK(described(packed).kind == BITMILL_PACKED && described(packed).format == q4.view.format);
  check_product(packed);
  multiply(all_x, packed, y, BITMILL_ACTIVATIONS_INT8);
  CHECK(equal(y, y4, sizeof y / sizeof *y));
  INVALID("in place", bitmill_weights_pack(packed, 0, &scaled));

  const float two = 2;
  q8.view.scale = &two;
  OK(bitmill_weights_borrow(&q8.view, &scaled));
  multiply(all_x, scaled, y, 0);
  for (int i = 0; i < M * N; ++i) CHECK(y[i] == 2 * y8[i]);

  const bitmill_input floats = input(q8.floats, N, K);
  OK(bitmill_weights_ternarize(&floats, BITMILL_CALIBRATE_MANUAL, 0.5, NULL, &ternary));
  CHECK(described(ternary).kind == BITMILL_TERNARY && described(ternary).cols == K);
  check_product(ternary);
  for (int i = 0; i < N * K; ++i) CHECK((values[i] != 0) == (fabsf(q8.floats[i]) > 0.5F));

  /* Those values, as F32 weights, convert without loss. */
  bitmill_weights *plain = NULL, *converted = NULL;
  const bitmill_weights_view view = {.data = values, .bytes = sizeof values, .rows = N, .cols = K};
  OK(bitmill_weights_borrow(&view, &plain));
  const double any_share = 0;
  const bitmill_ternary_options options = {.sparsity_threshold = &any_share, .without_bitmaps = 1};
  OK(bitmill_weights_to_ternary(plain, &options, &converted));
  multiply(all_x, ternary, y4, BITMILL_ACTIVATIONS_TERNARY);
  multiply(all_x, converted, y, BITMILL_ACTIVATIONS_TERNARY);
  CHECK(equal(y, y4, sizeof y / sizeof *y));

  bitmill_weights* const all[] = {packed, ternary, scaled, plain, converted};
  for (int i = 0; i < 5; ++i) bitmill_weights_destroy(all[i]);
}

static void epilogues(void) {
  static float gated[M * N], zeroed[M * N];
  float bias[N];
  const float half = 0.5F, zero = 0;
  fill(bias, N, 7);
  for (int i = 0; i < M * N; ++i) y[i] = zeroed[i] = (float)i;
  const bitmill_projection projections[] = {
      {.w = q4.w, .y = all_y, .scale = &half, .bias = bias, .accumulate = 1},
      {.w = q8.w, .y = output(gated, M, N), .gate = q4.w},
      {.w = q8.w, .y = output(zeroed, M, N), .scale = &zero}};
  OK(bitmill_matmul(context, &all_x, projections, 3, NULL));
  for (int i = 0; i < M * N; ++i) {
    CHECK(near(y[i], i + 0.5 * y4[i] + bias[i % N], 1e-5));
    CHECK(near(gated[i], y4[i] / (1 + expf(-y4[i])) * y8[i], 1e-5));
    CHECK(zeroed[i] == 0);
  }
}

/* Programs built before `epilogue` took the place of reserved bits must still find their fields. */
typedef char
    projection_keeps_its_size[sizeof(bitmill_projection) ==
                                      offsetof(bitmill_projection, reserved) + 2 * sizeof(uint64_t)
                                  ? 1
                                  : -1];

static void further_stages(void) {
  static float gated[M * N];
  float gate_bias[N], up_bias[N], row_scales[N], gate_scales[N], bias[N / 2];
  fill(gate_bias, N, 4);
  fill(up_bias, N, 5);
  fill(row_scales, N, 6);
  fill(gate_scales, N, 7);
  fill(bias, N / 2, 8);
  const float clamp = 2;
  const bitmill_epilogue apart = {.nonlinearity = BITMILL_NONLINEARITY_CLAMPED_SILU,
                                  .clamp = &clamp,
                                  .gate_bias = gate_bias,
                                  .up_bias = up_bias,
                                  .row_scales = row_scales,
                                  .gate_scales = gate_scales};
  const bitmill_epilogue together = {.nonlinearity = BITMILL_NONLINEARITY_RELU,
                                     .gate_rows = BITMILL_GATE_ROWS_EVEN};
  const bitmill_projection projections[] = {
      {.w = q8.w, .y = output(gated, M, N), .gate = q4.w, .epilogue = &apart},
      {.w = q8.w, .y = output(y, M, N / 2), .bias = bias, .epilogue = &together}};
  OK(bitmill_matmul(context, &all_x, projections, 2, NULL));
  for (size_t i = 0; i < (size_t)M * N; ++i) {
    const float gate = fminf(y4[i] * gate_scales[i % N] + gate_bias[i % N], clamp);
    const float up = fmaxf(fminf(y8[i] * row_scales[i % N] + up_bias[i % N], clamp), -clamp);
    CHECK(near(gated[i], gate / (1 + expf(-1.702F * gate)) * (up + 1), 1e-5));
    if (i % 2 == 0) CHECK(near(y[i / 2], fmaxf(y8[i], 0) * y8[i + 1] + bias[i % N / 2], 1e-5));
  }

  /* Two tokens, whose ids and weights are three apart. */
  const int32_t ids[] = {1, 0, 9, 1, 1, 9};
  const float weights[] = {2, 3, 9, 0.5F, 0.25F, 9};
  const bitmill_routing routing = {.ids = ids, .tokens = 2, .slots = 2, .experts = 2, .stride = 3};
  bitmill_epilogue summed = {.expert_weights = weights};
  const bitmill_projection down = {.w = q8.w, .y = output(y, 2, N / 2), .epilogue = &summed};
  const bitmill_input two = input(x, 2, K);
  const bitmill_matmul_options options = {.routing = &routing};
  OK(bitmill_matmul(context, &two, &down, 1, &options));
  for (int i = 0; i < N / 2; ++i) {
    CHECK(near(y[i], 2 * y8[N / 2 + i] + 3 * y8[i], 1e-5));
    CHECK(near(y[N / 2 + i], 0.75 * y8[N + N / 2 + i], 1e-5));
  }
  INVALID("no experts", bitmill_matmul(context, &two, &down, 1, NULL));
  summed.reserved[1] = 1;
  FAILS(BITMILL_UNSUPPORTED, "reserved", bitmill_matmul(context, &two, &down, 1, &options));
}

/* For zero and normal numbers. */
static double widen(uint16_t bits, int32_t type) {
  const int fraction = type == BITMILL_FLOAT16 ? 10 : 7, bias = type == BITMILL_FLOAT16 ? 15 : 127;
  const int magnitude = bits & 0x7FFF, unit = 1 << fraction;
  if (magnitude == 0) return 0;
  return ldexp(unit + magnitude % unit, magnitude / unit - bias - fraction) * (bits >> 15 ? -1 : 1);
}

static void layouts(void) {
  static uint16_t narrow_x[M * K], narrow_y[M * N];
  for (int32_t type = BITMILL_FLOAT16; type <= BITMILL_BFLOAT16; ++type) {
    uint32_t format = 0;
    OK(bitmill_format_id(type == BITMILL_FLOAT16 ? "F16" : "BF16", &format));
    OK(bitmill_quantize(context, &all_x, format, NULL, narrow_x, sizeof narrow_x));
    const bitmill_input in = {.data = narrow_x, .layout = {.rows = M, .cols = K, .type = type}};
    const bitmill_projection projections[] = {
        {.w = q4.w, .y = all_y},
        {.w = q8.w, .y = {narrow_y, {.rows = M, .cols = N, .type = type}}}};
    OK(bitmill_matmul(context, &in, projections, 2, NULL));
    CHECK(equal(y, y4, sizeof y / sizeof *y));
    for (int i = 0; i < M * N; ++i) CHECK(near(widen(narrow_y[i], type), y8[i], 1.0 / 256));
  }

  /* Rows 0, 2 and 4 by a stride, and rows 0, 1, 3 and 4 as two sequences. */
  multiply((bitmill_input){.data = x, .layout = {.rows = 3, .cols = K, .stride = 2 * K}}, q8.w, y,
           0);
  for (size_t i = 0; i < 3; ++i) CHECK(equal(y + i * N, y8 + 2 * i * N, N));
  const bitmill_input batch = {.data = x,
                               .layout = {.rows = 4, .cols = K, .seq = 2, .batch_stride = 3 * K}};
  const bitmill_projection projection = {.w = q4.w, .y = {y, {.rows = 4, .cols = N, .seq = 2}}};
  OK(bitmill_matmul(context, &batch, &projection, 1, NULL));
  CHECK(equal(y, y4, 2 * N) && equal(y + 2 * N, y4 + 3 * N, 2 * N));
}

static void prepared(void) {
  bitmill_prepared* rounded = NULL;
  const bitmill_weights* const users[] = {q4.w, q8.w};
  OK(bitmill_prepared_create(&rounded));
  OK(bitmill_prepared_fill(rounded, context, &all_x, users, 2, NULL));
  memset(x, 0, sizeof x);
  bitmill_input in = {.prepared = rounded};
  for (int i = 0; i < 2; ++i) {
    OK(bitmill_matmul(context, &in, &(bitmill_projection){.w = users[i], .y = all_y}, 1, NULL));
    CHECK(equal(y, i == 0 ? y4 : y8, sizeof y / sizeof *y));
  }
  in.data = x;
  INVALID("both", bitmill_matmul(context, &in, &(bitmill_projection){.w = q4.w}, 1, NULL));
  INVALID("weights[i]", bitmill_prepared_fill(rounded, context, &all_x,
                                              (const bitmill_weights*[]){NULL}, 1, NULL));
  bitmill_prepared_destroy(rounded);
}

static void experts(void) {
  enum { EXPERTS = 4, SLOTS = 2, WIDTH = N / EXPERTS };
  int32_t ids[M * SLOTS] = {3, 0, 0, 3, 1, 0, 3, 1, 1, 3};
  bitmill_routing routing = {.ids = ids, .tokens = M, .slots = SLOTS, .experts = EXPERTS};
  const bitmill_matmul_options options = {.routing = &routing};
  bitmill_projection projection = {.w = q4.w, .y = output(y, M * SLOTS, WIDTH)};
  OK(bitmill_matmul(context, &all_x, &projection, 1, &options));
  for (size_t i = 0; i < M * SLOTS; ++i)
    CHECK(equal(y + i * WIDTH, y4 + i / SLOTS * N + (size_t)ids[i] * WIDTH, WIDTH));

  /* A row of X for each id. */
  const bitmill_input rows = input(x, 2 * SLOTS, K);
  routing.tokens = 2;
  projection.y.layout.rows = 2 * SLOTS;
  OK(bitmill_matmul(context, &rows, &projection, 1, &options));
  for (size_t i = 0; i < 2 * SLOTS; ++i)
    CHECK(equal(y + i * WIDTH, y4 + i * N + (size_t)ids[i] * WIDTH, WIDTH));

  ids[3] = 77;
  y[0] = -7;
  INVALID("77", bitmill_matmul(context, &rows, &projection, 1, &options));
  CHECK(y[0] == -7);
  routing.reserved[1] = 1;
  FAILS(BITMILL_UNSUPPORTED, "routing", bitmill_matmul(context, &rows, &projection, 1, &options));
}

enum { WORKERS = 3 };

struct Worker {
  const bitmill_task* task;
  void* workspace;
  size_t bytes;
  uint32_t index;
  int computes;
};

static void* work(void* argument) {
  const struct Worker* w = argument;
  OK((w->computes ? bitmill_task_compute : bitmill_task_prepare)(w->task, w->workspace, w->bytes,
                                                                 w->index, WORKERS));
  CHECK(*bitmill_last_error() == '\0'); /* The main thread's is its own. */
  return NULL;
}

static void phases(void) {
  const bitmill_projection projection = {.w = q4.w, .y = all_y};
  const bitmill_task task = {
      .x = all_x, .projections = &projection, .count = 1, .threads = WORKERS};
  size_t bytes = 0;
  OK(bitmill_task_workspace(&task, &bytes));
  void* const workspace = malloc(bytes + 1);
  INVALID("workspace", bitmill_task_prepare(&task, workspace, 1, 0, WORKERS));
  INVALID("workspace", bitmill_task_compute(&task, NULL, bytes, 0, WORKERS));

  for (int computes = 0; computes < 2; ++computes) { /* Joining is the barrier. */
    pthread_t threads[WORKERS];
    struct Worker workers[WORKERS];
    for (uint32_t i = 0; i < WORKERS; ++i) {
      workers[i] = (struct Worker){&task, (char*)workspace + 1, bytes, i, computes};
      CHECK(pthread_create(&threads[i], NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < WORKERS; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
  }
  free(workspace);
  CHECK(equal(y, y4, sizeof y / sizeof *y));
}

static void parts(void) {
  bitmill_weights* both[] = {q4.w, NULL};
  OK(bitmill_weights_pack(q4.w, 0, &both[1]));
  OK(bitmill_dequantize(q4.w, &all_values));
  for (int i = 0; i < 2; ++i) {
    bitmill_weights *rows = NULL, *corner = NULL;
    OK(bitmill_weights_slice_rows(both[i], 16, 32, &rows));
    multiply(all_x, rows, y, 0);
    for (size_t m = 0; m < M; ++m) CHECK(equal(y + m * 32, y4 + m * N + 16, 32));

    const int32_t ids[] = {31, 0, 32};
    float got[2 * 256];
    const bitmill_output out = output(got, 2, 256);
    INVALID("256", bitmill_weights_slice_cols(rows, 100, 256, &corner));
    OK(bitmill_weights_slice_cols(rows, 256, 256, &corner));
    OK(bitmill_gather_rows(corner, ids, 2, &out));
    CHECK(equal(got, values + 47 * K + 256, 256) && equal(got + 256, values + 16 * K + 256, 256));
    INVALID("32", bitmill_gather_rows(corner, ids + 1, 2, &out));
    bitmill_weights_destroy(rows);
    bitmill_weights_destroy(corner);
  }
  bitmill_weights_destroy(both[1]);
}

/* A key of one letter, whose value is an array of two. `bytes` are their encoding. */
static void put_array(FILE* to, char key, uint32_t type, const void* bytes, size_t size) {
  const uint64_t one = 1, two = 2;
  const uint32_t array = 9;
  CHECK(fwrite(&one, 8, 1, to) && fwrite(&key, 1, 1, to) && fwrite(&array, 4, 1, to));
  CHECK(fwrite(&type, 4, 1, to) && fwrite(&two, 8, 1, to) && fwrite(bytes, size, 1, to));
}

static void metadata_arrays(void) {
  const char* const path = "metadata_arrays.gguf";
  const uint32_t header[] = {0x46554747, 3, 0, 0, 5, 0}; /* no tensors, and five keys */
  FILE* const to = fopen(path, "wb");
  CHECK(to != NULL && fwrite(header, sizeof header, 1, to));
  put_array(to, 'i', 5, (const int32_t[]){-3, 70000}, 8);
  put_array(to, 'u', 10, (const uint64_t[]){1, UINT64_MAX}, 16);
  put_array(to, 'f', 6, (const float[]){0.5F, -2}, 8);
  put_array(to, 'b', 7, "\0\1", 2);
  put_array(to, 's', 8, "\2\0\0\0\0\0\0\0hi\0\0\0\0\0\0\0\0", 18);
  CHECK(fclose(to) == 0);
  bitmill_gguf* file = NULL;
  OK(bitmill_gguf_open(path, &file));
  CHECK(remove(path) == 0);

  size_t length = 0;
  int64_t integers[2];
  double reals[2];
  int32_t truths[2];
  bitmill_string strings[2];
  OK(bitmill_gguf_array_length(file, "s", &length));
  OK(bitmill_gguf_integers(file, "i", integers, 2));
  OK(bitmill_gguf_reals(file, "f", reals, 2));
  OK(bitmill_gguf_booleans(file, "b", truths, 2));
  OK(bitmill_gguf_strings(file, "s", strings, 2));
  INVALID("value 1 of", bitmill_gguf_integers(file, "u", integers, 2));
  INVALID("has 2 values, not 1", bitmill_gguf_integers(file, "i", integers, 1));
  INVALID("not an integer", bitmill_gguf_integers(file, "s", integers, 2));
  FAILS(BITMILL_NOT_FOUND, "none", bitmill_gguf_array_length(file, "none", &length));
  CHECK(length == 2 && integers[0] == -3 && integers[1] == 70000);
  CHECK(reals[0] == 0.5 && reals[1] == -2 && truths[0] == 0 && truths[1] == 1);
  CHECK(strings[0].length == 2 && strncmp(strings[0].data, "hi", 2) == 0 && strings[1].length == 0);
  bitmill_gguf_close(file);
}

static void gguf(void) {
  bitmill_gguf* file = NULL;
  FAILS(BITMILL_NOT_FOUND, "no-such.gguf", bitmill_gguf_open("no-such.gguf", &file));
  FAILS(BITMILL_INVALID_FILE, "not a GGUF file", bitmill_gguf_open(BITMILL_ROOT "/LICENSE", &file));
  OK(bitmill_gguf_open(BITMILL_ROOT "/examples/sample.gguf", &file));

  bitmill_tensor tensor;
  size_t count = 0;
  for (; bitmill_gguf_tensor(file, count, &tensor) == BITMILL_OK; ++count) {
    char name[32];
    bitmill_weights* w = NULL;
    snprintf(name, sizeof name, "sample.%s", bitmill_format_name(tensor.format));
    CHECK(tensor.name.length == strlen(name) && strncmp(tensor.name.data, name, strlen(name)) == 0);
    OK(bitmill_gguf_weights(file, name, count % 2 ? BITMILL_ALL_EXPERTS : 0, &w));
    CHECK(tensor.supported && tensor.experts == 1 && tensor.rows == 48 && tensor.cols == 768);
    CHECK(described(w).format == tensor.format && described(w).rows == 48);
    bitmill_weights_destroy(w);
    INVALID("no expert 1", bitmill_gguf_weights(file, name, 1, &w));
  }
  CHECK(count == 32 && mentions("there is no tensor"));

  bitmill_string text = {0};
  int64_t integer = 0;
  double real = 0;
  OK(bitmill_gguf_string(file, "general.architecture", &text));
  CHECK(text.length == 6 && strncmp(text.data, "sample", 6) == 0);
  OK(bitmill_gguf_integer(file, "general.quantization_version", &integer));
  CHECK(integer == 2);
  int32_t truth = 0;
  OK(bitmill_gguf_boolean(file, "sample.same_rows", &truth));
  CHECK(truth == 1);
  INVALID("general.architecture", bitmill_gguf_boolean(file, "general.architecture", &truth));
  INVALID("general.architecture", bitmill_gguf_real(file, "general.architecture", &real));
  FAILS(BITMILL_NOT_FOUND, "warning 0", bitmill_gguf_warning(file, 0, &text));
  bitmill_gguf_close(file);
}

static void lifetimes(void) {
  static float expected[16 * 768], got[16 * 768];
  const bitmill_output first = output(expected, 16, 768), again = output(got, 16, 768);
  for (int32_t copied = 0; copied < 2; ++copied) {
    const bitmill_gguf_options options = {.read_into_memory = copied};
    bitmill_gguf* file = NULL;
    bitmill_weights *w = NULL, *packed = NULL, *slices[2] = {NULL, NULL};
    OK(bitmill_gguf_open_with(BITMILL_ROOT "/examples/sample.gguf", &options, &file));
    OK(bitmill_gguf_weights(file, "sample.Q4_K", 0, &w));
    OK(bitmill_weights_slice_rows(w, 16, 16, &slices[0]));
    OK(bitmill_dequantize(slices[0], &first));
    bitmill_weights_destroy(slices[0]);

    bitmill_gguf_close(file);
    OK(bitmill_weights_pack(w, 0, &packed));
    OK(bitmill_weights_slice_rows(w, 16, 16, &slices[0]));
    OK(bitmill_weights_slice_rows(packed, 16, 16, &slices[1]));
    bitmill_weights_destroy(w);
    bitmill_weights_destroy(packed);
    for (int i = 0; i < 2; ++i) {
      memset(got, 0, sizeof got);
      OK(bitmill_dequantize(slices[i], &again));
      CHECK(equal(got, expected, sizeof got / sizeof *got));
      bitmill_weights_destroy(slices[i]);
    }
  }
}

/* A rotated model with one row of 128 I2_S weights. The first four codes make them 1 and the others
 * make them 0. */
static void write_rotated_model(const char* path) {
  static const char header[] =
      "GGUF\3\0\0\0"
      "\1\0\0\0\0\0\0\0"
      "\1\0\0\0\0\0\0\0" /* version, tensors, keys */
      "\26\0\0\0\0\0\0\0prism.hadamard.version\4\0\0\0\1\0\0\0"
      "\1\0\0\0\0\0\0\0w\2\0\0\0\200\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\44"; /* name, shape, type */
  const float scale = 1;
  unsigned char bytes[128 + 32 + 32] = {0};
  memcpy(bytes, header, sizeof header);
  memset(bytes + 128, 0x55, 32);
  bytes[128] = 0xAA;
  memcpy(bytes + 160, &scale, sizeof scale);
  FILE* const out = fopen(path, "wb");
  CHECK(out != NULL && fwrite(bytes, sizeof bytes, 1, out) == 1 && fclose(out) == 0);
}

static void gguf_options(void) {
  const char* const path = "c-options.gguf";
  const bitmill_output row = output(values, 1, 128);
  bitmill_gguf* file = NULL;
  bitmill_weights* w = NULL;
  write_rotated_model(path);
  OK(bitmill_gguf_open(path, &file));
  FAILS(BITMILL_UNSUPPORTED, "Hadamard", bitmill_gguf_weights(file, "w", 0, &w));
  bitmill_gguf_close(file);

  for (int32_t order = BITMILL_I2_S_X86; order <= BITMILL_I2_S_ARM; ++order) {
    const bitmill_gguf_options options = {
        .read_into_memory = 1, .caller_applies_hadamard = 1, .i2_s_order = order};
    write_rotated_model(path);
    OK(bitmill_gguf_open_with(path, &options, &file));
    FILE* const emptied = fopen(path, "wb");
    CHECK(emptied != NULL && fclose(emptied) == 0);
    OK(bitmill_gguf_weights(file, "w", 0, &w));
    OK(bitmill_dequantize(w, &row));
    const int step = order == BITMILL_I2_S_ARM ? 16 : 32;
    for (int k = 0; k < 128; ++k) CHECK(values[k] == (k % step == 0 && k < 4 * step ? 1.0F : 0.0F));
    bitmill_weights_destroy(w);
    bitmill_gguf_close(file);
  }
  CHECK(remove(path) == 0);

  const bitmill_gguf_options bad[] = {{.read_into_memory = 2},
                                      {.caller_applies_hadamard = -1},
                                      {.i2_s_order = 2},
                                      {.reserved = {1}}};
  INVALID("read_into_memory", bitmill_gguf_open_with(path, &bad[0], &file));
  INVALID("caller_applies_hadamard", bitmill_gguf_open_with(path, &bad[1], &file));
  INVALID("numbered 2", bitmill_gguf_open_with(path, &bad[2], &file));
  FAILS(BITMILL_UNSUPPORTED, "reserved", bitmill_gguf_open_with(path, &bad[3], &file));
}

static void mistakes(void) {
  const bitmill_projection good = {.w = q4.w, .y = all_y};
  bitmill_projection bad[] = {good, good, good, good, good};
  const char* const words[] = {"`w`", "type of 3", "got 2", "multiple of 2", "63"};
  bad[0].w = NULL;
  bad[1].y.layout.type = 3;
  bad[2].accumulate = 2;
  bad[3].y.layout.seq = 2;
  bad[4].y.layout.cols = 63;
  for (int i = 0; i < 5; ++i) INVALID(words[i], bitmill_matmul(context, &all_x, bad + i, 1, NULL));
  INVALID("`context`", bitmill_matmul(NULL, &all_x, &good, 1, NULL));
  INVALID("`x`", bitmill_matmul(context, NULL, &good, 1, NULL));
  INVALID("`projections`", bitmill_matmul(context, &all_x, NULL, 1, NULL));
  INVALID("limit is 8", bitmill_matmul(context, &all_x, &good, 9, NULL));
  INVALID("numbered 9",
          bitmill_matmul(context, &all_x, &good, 1, &(bitmill_matmul_options){.activations = 9}));
  for (int i = 0; i < M * N; ++i) CHECK(y[i] == 0);

  bitmill_weights* w = NULL;
  size_t bytes = 0;
  INVALID("flags 2", bitmill_weights_pack(q4.w, 2, &w));
  INVALID("numbered 6", bitmill_weights_ternarize(&all_x, 6, 0, NULL, &w));
  const double two = 2;
  const bitmill_ternary_options ternary[] = {{.sparsity_threshold = &two},
                                             {.metadata_chunk_size = 3},
                                             {.without_bitmaps = 2},
                                             {.reserved = {1}}};
  INVALID("sparsity_threshold", bitmill_weights_ternarize(&all_x, 0, 0, &ternary[0], &w));
  INVALID("metadata_chunk_size", bitmill_weights_to_ternary(q4.w, &ternary[1], &w));
  INVALID("without_bitmaps", bitmill_weights_to_ternary(q4.w, &ternary[2], &w));
  FAILS(BITMILL_UNSUPPORTED, "reserved", bitmill_weights_to_ternary(q4.w, &ternary[3], &w));
  INVALID("`weights`", bitmill_weights_pack(NULL, 0, &w));
  INVALID("`weights`", bitmill_weights_slice_cols(NULL, 0, 0, &w));
  INVALID("`weights`", bitmill_dequantize(NULL, &all_values));
  INVALID("`ids`", bitmill_gather_rows(q4.w, NULL, N, &all_values));
  INVALID("`file`", bitmill_gguf_weights(NULL, "a", 0, &w));
  INVALID("`task`", bitmill_task_workspace(NULL, &bytes));
  INVALID("`prepared`", bitmill_prepared_fill(NULL, context, &all_x, NULL, 0, NULL));
  all_values.layout.type = BITMILL_FLOAT16;
  INVALID("BITMILL_FLOAT32", bitmill_dequantize(q4.w, &all_values));
  q4.view.bytes = 100;
  INVALID("got 100", bitmill_weights_borrow(&q4.view, &w));
  q4.view.format = 999;
  FAILS(BITMILL_UNSUPPORTED, "999", bitmill_weights_borrow(&q4.view, &w));
  q8.view.reserved[0] = 1;
  FAILS(BITMILL_UNSUPPORTED, "reserved", bitmill_weights_borrow(&q8.view, &w));
  CHECK(w == NULL);

  bitmill_context_destroy(NULL);
  bitmill_weights_destroy(NULL);
  bitmill_prepared_destroy(NULL);
  bitmill_gguf_close(NULL);
}

static void attention(void) { attention_on(context); }
static void loops(void) { loops_on(context); }

/* CMakeLists.txt makes a test of each line. */
static const struct {
  const char* name;
  void (*run)(void);
} tests[] = {
    {"Contexts", contexts},
    {"Quantizes", quantizing},
    {"ListsFormats", format_list},
    {"MultipliesEveryKindOfWeights", kinds},
    {"AppliesEpilogues", epilogues},
    {"AppliesFurtherStages", further_stages},
    {"TakesHalvesStridesAndBatches", layouts},
    {"KeepsPreparedActivations", prepared},
    {"RoutesToExperts", experts},
    {"RunsPhasesOnTheCallersThreads", phases},
    {"Attends", attention},
    {"LendsThreads", loops},
    {"SlicesAndGathers", parts},
    {"ReadsGguf", gguf},
    {"ReadsMetadataArrays", metadata_arrays},
    {"KeepsWeightsAfterTheirOwnersEnd", lifetimes},
    {"OpensGgufWithOptions", gguf_options},
    {"RefusesMistakes", mistakes},
};

int main(int argc, char** argv) {
  OK(bitmill_context_create(&(bitmill_context_options){.threads = 2}, &context));
  make_layer(context, "Q4_K", 1, &q4);
  make_layer(context, "Q8_0", 2, &q8);
  fill(x, sizeof x / sizeof *x, 3);
  all_x = input(x, M, K);
  all_y = output(y, M, N);
  all_values = output(values, N, K);
  multiply(all_x, q4.w, y4, 0);
  multiply(all_x, q8.w, y8, 0);

  int ran = 0;
  for (size_t i = 0; argc == 2 && i < sizeof tests / sizeof *tests; ++i) {
    if (strcmp(tests[i].name, argv[1]) != 0) continue;
    tests[i].run();
    ran = 1;
  }
  CHECK(ran);
  bitmill_weights_destroy(q4.w);
  bitmill_weights_destroy(q8.w);
  bitmill_context_destroy(context);
  return 0;
}
