// The structs of bitmill.h as the library's own types. What the library checks is left to it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <variant>

#include "bitmill/core/short_list.hpp"
#include "handles.hpp"

namespace bitmill::detail::c {

/// std::visit, without its exception.
template <class Visitor>
auto visit_weights(const bitmill_weights& w, const Visitor& visit) {
  if (const auto* view = std::get_if<WeightsView>(&w.value)) return visit(*view);
  if (const auto* packed = std::get_if<PackedWeights>(&w.value)) return visit(*packed);
  return visit(*std::get_if<TernaryWeights>(&w.value));
}

inline AnyWeights any_weights(const bitmill_weights& w) {
  return visit_weights(w, [](const auto& weights) { return AnyWeights(weights); });
}

inline bitmill_weights_info describe_weights(const bitmill_weights& w) {
  return visit_weights(w, []<class W>(const W& weights) -> bitmill_weights_info {
    if constexpr (std::is_same_v<W, WeightsView>) {
      return {BITMILL_IN_PLACE,
              static_cast<std::uint32_t>(weights.format),
              weights.rows,
              weights.cols,
              {}};
    } else if constexpr (std::is_same_v<W, PackedWeights>) {
      return {BITMILL_PACKED,
              static_cast<std::uint32_t>(weights.format()),
              weights.rows(),
              weights.cols(),
              {}};
    } else {
      return {BITMILL_TERNARY, UINT32_MAX, weights.rows(), weights.cols(), {}};
    }
  });
}

inline std::span<std::byte> bytes_at(void* data, std::size_t size) {
  return {static_cast<std::byte*>(data), size};
}

inline Status check_reserved(std::string_view what, std::span<const std::uint64_t> reserved) {
  if (std::ranges::all_of(reserved, [](std::uint64_t word) { return word == 0; })) return {};
  return error(StatusCode::unsupported, "the reserved fields of ", what,
               " are not zero: it is uninitialized, or meant for a later version");
}

inline Status check_flag(std::string_view field, std::int32_t value) {
  if (value == 0 || value == 1) return {};
  return invalid_argument("`", field, "` must be 0 or 1, got ", value);
}

inline Result<unsigned> thread_count(std::int32_t threads) {
  if (threads < 0) return invalid_argument("asked for ", threads, " threads");
  return static_cast<unsigned>((std::max)(threads, 1));
}

inline Result<Isa> isa_named(const char* wanted) {
  if (wanted == nullptr || wanted == name(Isa::best)) return Isa::best;
  for (const IsaInfo& info : isa_table) {
    if (info.name == wanted) return info.isa;
  }
  return invalid_argument("there is no instruction set named \"", wanted, "\"");
}

inline Result<Calibration> calibration_of(std::int32_t method, double parameter) {
  switch (method) {
    case BITMILL_CALIBRATE_ABS_MEAN: return Calibration::abs_mean();
    case BITMILL_CALIBRATE_ABS_MAX: return Calibration::abs_max();
    case BITMILL_CALIBRATE_BITNET: return Calibration::bitnet();
    case BITMILL_CALIBRATE_PERCENTILE: return Calibration::percentile(parameter);
    case BITMILL_CALIBRATE_MEAN_STD: return Calibration::mean_std(parameter);
    case BITMILL_CALIBRATE_MANUAL: return Calibration::manual(parameter);
    default: return invalid_argument("there is no calibration numbered ", method);
  }
}

inline Result<TernaryConfig> config_of(const bitmill_ternary_options* given) {
  TernaryConfig config;
  if (given == nullptr) return config;
  if (Status status = check_reserved("the options", given->reserved); !status.ok()) return status;
  if (Status status = check_flag("without_bitmaps", given->without_bitmaps); !status.ok())
    return status;
  if (given->sparsity_threshold != nullptr)
    config.sparsity_threshold = read<double>(given->sparsity_threshold);
  if (given->metadata_chunk_size != 0) config.metadata_chunk_size = given->metadata_chunk_size;
  config.enable_dim_metadata = config.enable_plane_skipping = given->without_bitmaps == 0;
  return config;
}

static_assert(static_cast<int>(I2sOrder::x86) == BITMILL_I2_S_X86 &&
              static_cast<int>(I2sOrder::arm) == BITMILL_I2_S_ARM);

inline Result<GgufOptions> options_of(const bitmill_gguf_options& given) {
  if (Status status = check_reserved("the options", given.reserved); !status.ok()) return status;
  if (Status status = check_flag("read_into_memory", given.read_into_memory); !status.ok())
    return status;
  if (Status status = check_flag("caller_applies_hadamard", given.caller_applies_hadamard);
      !status.ok())
    return status;
  return GgufOptions{.read_into_memory = given.read_into_memory == 1,
                     .caller_applies_hadamard = given.caller_applies_hadamard == 1,
                     .i2_s_order = I2sOrder{given.i2_s_order}};
}

constexpr std::size_t stride_of(const bitmill_layout& layout) {
  return layout.stride != 0 ? layout.stride : layout.cols;
}

/// For the calls that take neither 16-bit elements nor batches.
template <class Float, class Matrix>
Result<MatrixView<Float>> float_matrix(std::string_view what, const Matrix& matrix) {
  const bitmill_layout& layout = matrix.layout;
  if (layout.type != BITMILL_FLOAT32)
    return invalid_argument(what, " must be of type BITMILL_FLOAT32, got ", layout.type);
  if (layout.seq != 0) return invalid_argument(what, " must have a seq of 0, got ", layout.seq);
  if constexpr (std::is_same_v<Matrix, bitmill_input>) {
    if (matrix.prepared != nullptr) return invalid_argument(what, " cannot be prepared");
  }
  return MatrixView<Float>{static_cast<Float*>(matrix.data), layout.rows, layout.cols,
                           stride_of(layout)};
}

/// Returns `visit(view)`, for a BatchView of the layout's type.
template <class Outcome, class Void, class Visit>
Outcome visit_matrix(std::string_view what, Void* data, const bitmill_layout& layout,
                     const Visit& visit) {
  const std::size_t seq = layout.seq;
  if (seq != 0 && layout.rows % seq != 0)
    return invalid_argument(what, " has ", layout.rows, " rows, which is no multiple of ", seq);
  const std::size_t stride = stride_of(layout);
  const std::size_t batch_stride = layout.batch_stride != 0 ? layout.batch_stride : seq * stride;

  const auto of = [&]<class Plain>(Plain) {
    using T = std::conditional_t<std::is_const_v<Void>, const Plain, Plain>;
    T* const first = static_cast<T*>(data);
    return visit(
        seq == 0 ? as_batch(MatrixView<T>{first, layout.rows, layout.cols, stride})
                 : BatchView<T>{first, layout.rows / seq, seq, layout.cols, stride, batch_stride});
  };
  switch (layout.type) {
    case BITMILL_FLOAT32: return of(float{});
    case BITMILL_FLOAT16: return of(Half{});
    case BITMILL_BFLOAT16: return of(Bfloat16{});
    default: return invalid_argument(what, " has a type of ", layout.type, "; there is none such");
  }
}

/// An AnyInput or an AnyOutput.
template <class Any, class Void>
Result<Any> any_matrix(std::string_view what, Void* data, const bitmill_layout& layout) {
  return visit_matrix<Result<Any>>(what, data, layout, [](const auto& view) { return Any(view); });
}

inline Result<AnyInput> any_input(const bitmill_input& x) {
  if (x.prepared != nullptr) {
    if (x.data != nullptr) return invalid_argument("X has both `data` and `prepared`");
    return AnyInput(x.prepared->value);
  }
  return any_matrix<AnyInput>("X", x.data, x.layout);
}

static_assert(static_cast<int>(Nonlinearity::none) == BITMILL_NONLINEARITY_NONE &&
              static_cast<int>(Nonlinearity::silu) == BITMILL_NONLINEARITY_SILU &&
              static_cast<int>(Nonlinearity::gelu) == BITMILL_NONLINEARITY_GELU &&
              static_cast<int>(Nonlinearity::gelu_tanh) == BITMILL_NONLINEARITY_GELU_TANH &&
              static_cast<int>(Nonlinearity::relu) == BITMILL_NONLINEARITY_RELU &&
              static_cast<int>(Nonlinearity::relu_squared) == BITMILL_NONLINEARITY_RELU_SQUARED &&
              static_cast<int>(Nonlinearity::clamped_silu) == BITMILL_NONLINEARITY_CLAMPED_SILU &&
              static_cast<int>(GateRows::first_half) == BITMILL_GATE_ROWS_FIRST_HALF &&
              static_cast<int>(GateRows::even) == BITMILL_GATE_ROWS_EVEN);

inline std::span<const float> values_at(const float* values, std::size_t count) {
  return {values, values ? count : 0};
}

/// `rows` are those of W.
template <class Weights>
Status add_epilogue(const bitmill_epilogue& given, std::size_t rows,
                    const std::optional<Routing>& routing, BasicProjection<Weights>& to) {
  to.nonlinearity = Nonlinearity{given.nonlinearity};
  to.gate_rows = GateRows{given.gate_rows};
  if (given.clamp != nullptr) to.clamp = read<float>(given.clamp);
  to.gate_bias = values_at(given.gate_bias, rows);
  to.up_bias = values_at(given.up_bias, rows);
  to.row_scales = values_at(given.row_scales, rows);
  to.gate_scales = values_at(given.gate_scales, rows);
  if (given.expert_weights != nullptr) {
    const auto ids = routing.value_or(Routing{}).ids;
    to.expert_weights = {given.expert_weights, ids.rows, ids.cols, ids.stride};
  }
  return check_reserved("an epilogue", given.reserved);
}

/// How the weights of a bitmill_projection are found. The GPU's projections have another such.
struct OnCpu {
  using Weights = AnyWeights;
  static AnyWeights weights(const bitmill_weights& w) { return any_weights(w); }
  static std::size_t rows(const bitmill_weights& w) { return describe_weights(w).rows; }
};

template <class On, class Given, class Converted = BasicProjection<typename On::Weights>>
Result<Converted> projection_of(const Given& given, const std::optional<Routing>& routing) {
  if (Status status = check_reserved("a projection", given.reserved); !status.ok()) return status;
  if (given.w == nullptr) return is_null("the `w` of a projection");
  if (Status status = check_flag("accumulate", given.accumulate); !status.ok()) return status;
  const auto y = any_matrix<AnyOutput>("Y", given.y.data, given.y.layout);
  if (!y.ok()) return y.status();

  Converted projection{.w = On::weights(*given.w), .y = *y, .accumulate = given.accumulate == 1};
  if (given.scale != nullptr) projection.scale = read<float>(given.scale);
  if (given.gate != nullptr) projection.gate = On::weights(*given.gate);
  const std::size_t rows = On::rows(*given.w);
  if (given.epilogue != nullptr) {
    if (Status status = add_epilogue(*given.epilogue, rows, routing, projection); !status.ok())
      return status;
  }
  projection.bias = values_at(given.bias, projection.gate_rows == GateRows::none ? rows : rows / 2);
  return projection;
}

static_assert(static_cast<int>(Activations::automatic) == BITMILL_ACTIVATIONS_AUTOMATIC &&
              static_cast<int>(Activations::f32) == BITMILL_ACTIVATIONS_F32 &&
              static_cast<int>(Activations::int8) == BITMILL_ACTIVATIONS_INT8 &&
              static_cast<int>(Activations::ternary) == BITMILL_ACTIVATIONS_TERNARY &&
              static_cast<int>(Activations::int8_outliers) == BITMILL_ACTIVATIONS_INT8_OUTLIERS &&
              static_cast<int>(Activations::bf16) == BITMILL_ACTIVATIONS_BF16 &&
              max_projections == BITMILL_MAX_PROJECTIONS);

inline Result<MatmulOptions> options_of(const bitmill_matmul_options& given) {
  if (Status status = check_reserved("the options", given.reserved); !status.ok()) return status;
  if (given.routing != nullptr) {
    if (Status status = check_reserved("the routing", given.routing->reserved); !status.ok())
      return status;
  }
  if (given.batch_invariant > 1)
    return invalid_argument("`batch_invariant` must be 0 or 1, got ", given.batch_invariant);
  return MatmulOptions{.activations = Activations{given.activations},
                       .ternary_threshold = given.ternary_threshold,
                       .batch_invariant = given.batch_invariant == 1};
}

inline std::optional<Routing> routing_of(const bitmill_routing* given) {
  if (given == nullptr) return std::nullopt;
  const std::size_t stride = given->stride != 0 ? given->stride : given->slots;
  return Routing{{given->ids, given->tokens, given->slots, stride}, given->experts};
}

/// Converts them, and returns `run(projections, options, routing)`.
template <class On, class Given, class Run>
Status with_projections(const Given* projections, std::size_t count,
                        const bitmill_matmul_options& options, const Run& run) {
  if (count > max_projections)
    return invalid_argument("there are ", count, " projections; the limit is ", max_projections);
  if (count != 0 && projections == nullptr) return is_null("`projections`");
  const auto matmul_options = options_of(options);
  if (!matmul_options.ok()) return matmul_options.status();

  const std::optional<Routing> routing = routing_of(options.routing);
  ShortList<BasicProjection<typename On::Weights>, max_projections> list;
  for (const Given& given : std::span(projections, count)) {
    const auto projection = projection_of<On>(given, routing);
    if (!projection.ok()) return projection.status();
    list.add(*projection);
  }
  return run(list.span(), *matmul_options, routing);
}

/// The same with X, for `run(x, projections, options, routing)` on the CPU.
template <class Run>
Status with_product(const bitmill_input& x, const bitmill_projection* projections,
                    std::size_t count, const bitmill_matmul_options& options, const Run& run) {
  return with_projections<OnCpu>(projections, count, options, [&](const auto&... rest) {
    const auto input = any_input(x);
    return input.ok() ? run(*input, rest...) : input.status();
  });
}

/// Returns `run(task)`. A Task is cheap to make, so C's is a plain struct and not a handle.
template <class Run>
Status with_task(const bitmill_task& given, const Run& run) {
  if (Status status = check_reserved("the task", given.reserved); !status.ok()) return status;
  const auto threads = thread_count(given.threads);
  if (!threads.ok()) return threads.status();
  const auto isa = isa_named(given.isa);
  if (!isa.ok()) return isa.status();
  return with_product(
      given.x, given.projections, given.count, given.options,
      [&](const AnyInput& x, std::span<const Projection> projections, const MatmulOptions& options,
          const std::optional<Routing>& routing) {
        const auto task = Task::create(x, projections, {*threads, *isa, options, routing});
        return task.ok() ? run(*task) : task.status();
      });
}

}  // namespace bitmill::detail::c
