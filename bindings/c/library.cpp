// The functions of bitmill.h, in its order. Those for attention and for files are beside it.

#include <bitmill.h>

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "arguments.hpp"
#include "handles.hpp"

using namespace bitmill;
using namespace bitmill::detail::c;
using bitmill::detail::error;
using bitmill::detail::invalid_argument;

namespace {

constexpr bitmill_matmul_options default_options{};

Result<WeightsView> in_place(const bitmill_weights& w, std::string_view call) {
  if (const auto* view = std::get_if<WeightsView>(&w.value)) return *view;
  return invalid_argument(call, " takes weights in place, not packed or ternary ones");
}

/// On the calling thread where `context` is null.
Result<PackedWeights> pack_weights(Context* context, const bitmill_weights& w, std::uint32_t flags,
                                   std::string_view call) {
  if (flags > BITMILL_PACK_EXPAND_CODEBOOKS)
    return invalid_argument("the flags ", flags, " hold one that packing does not know");
  const auto view = in_place(w, call);
  if (!view.ok()) return view.status();
  const PackOptions options{.expand_codebooks = flags != 0};
  return context != nullptr ? pack(*context, *view, options) : pack(*view, options);
}

Status decode(const WeightsView& w, MatrixView<float> out) { return dequantize(w, out); }
Status decode(const TernaryWeights& w, MatrixView<float> out) { return w.dequantize(out); }
Status decode(const PackedWeights& w, MatrixView<float> out) {
  detail::Array<std::int32_t> ids;
  if (Status status = ids.allocate(w.rows()); !status.ok()) return status;
  std::iota(ids.begin(), ids.end(), 0);
  return gather_rows(w, ids.span(), out);
}

}  // namespace

const char* bitmill_last_error() { return last_error.data(); }

std::int32_t bitmill_abi_version() { return BITMILL_ABI_VERSION; }

bitmill_status bitmill_context_create(const bitmill_context_options* options,
                                      bitmill_context** context) {
  BITMILL_REQUIRE(context);
  const bitmill_context_options given = options ? *options : bitmill_context_options{};
  if (Status status = check_reserved("the options", given.reserved); !status.ok())
    return report(status);
  const Result<unsigned> threads =
      given.threads == BITMILL_ALL_CPUS ? 0U : thread_count(given.threads);
  if (!threads.ok()) return report(threads.status());
  const auto isa = isa_named(given.isa);
  if (!isa.ok()) return report(isa.status());
  if (given.cpus != nullptr && *threads == 0)
    return report(invalid_argument("with `cpus`, `threads` must be their number"));
  const std::span<const unsigned> cpus(given.cpus, given.cpus != nullptr ? *threads : 0);
  return give_handle(Context::create({*threads, *isa, cpus}), *context);
}

bitmill_status bitmill_context_describe(const bitmill_context* context,
                                        bitmill_context_info* info) {
  BITMILL_REQUIRE(context);
  BITMILL_REQUIRE(info);
  // Names of instruction sets and of formats are whole literals, so they end in a zero.
  *info = {static_cast<std::int32_t>(context->value.threads()),
           name(context->value.isa()).data(),
           context->value.scratch_bytes(),
           {}};
  return BITMILL_OK;
}

bitmill_status bitmill_context_release_scratch(bitmill_context* context) {
  BITMILL_REQUIRE(context);
  return report(context->value.release_scratch());
}

void bitmill_context_destroy(bitmill_context* context) { delete context; }

bitmill_status bitmill_parallel_for(bitmill_context* context, std::size_t count,
                                    bitmill_loop_body body, void* user) {
  BITMILL_REQUIRE(context);
  BITMILL_REQUIRE(body);
  return report(context->value.parallel_for(count, [=](auto... range) { body(user, range...); }));
}

bitmill_status bitmill_format_at(std::size_t index, bitmill_format_info* info) {
  BITMILL_REQUIRE(info);
  if (index >= formats().size()) {
    return report(error(StatusCode::not_found, "there is no format number ", index, ": there are ",
                        formats().size()));
  }
  const FormatInfo& found = formats()[index];
  *info = {static_cast<std::uint32_t>(found.format),
           found.name.data(),
           found.block_weights,
           found.block_bytes,
           found.can_quantize,
           found.takes_importance,
           {}};
  return BITMILL_OK;
}

bitmill_status bitmill_format_id(const char* name, std::uint32_t* format) {
  BITMILL_REQUIRE(name);
  BITMILL_REQUIRE(format);
  for (const FormatInfo& info : formats()) {
    if (info.name != name) continue;
    *format = static_cast<std::uint32_t>(info.format);
    return BITMILL_OK;
  }
  return report(error(StatusCode::not_found, "there is no format named \"", name, "\""));
}

const char* bitmill_format_name(std::uint32_t format) { return name(Format{format}).data(); }

bitmill_status bitmill_row_bytes(std::uint32_t format, std::size_t cols, std::size_t* bytes) {
  BITMILL_REQUIRE(bytes);
  return give_value(row_bytes(Format{format}, cols), *bytes);
}

bitmill_status bitmill_quantize(bitmill_context* context, const bitmill_input* in,
                                std::uint32_t format, const float* importance, void* out,
                                std::size_t out_bytes) {
  BITMILL_REQUIRE(context);
  BITMILL_REQUIRE(in);
  if (in->prepared != nullptr) return report(invalid_argument("the input cannot be prepared"));
  const QuantizeOptions options{.importance = {importance, importance ? in->layout.cols : 0}};
  return report(visit_matrix<Status>("the input", in->data, in->layout, [&](const auto& view) {
    return quantize(context->value, view, Format{format}, bytes_at(out, out_bytes), options);
  }));
}

bitmill_status bitmill_weights_borrow(const bitmill_weights_view* view, bitmill_weights** weights) {
  BITMILL_REQUIRE(view);
  BITMILL_REQUIRE(weights);
  if (Status status = check_reserved("the view", view->reserved); !status.ok())
    return report(status);
  const WeightsView w{.format = Format{view->format},
                      .bytes = {static_cast<const std::byte*>(view->data), view->bytes},
                      .rows = view->rows,
                      .cols = view->cols,
                      .row_stride = view->row_stride,
                      .scale = view->scale ? detail::read<float>(view->scale) : 1.0F};
  if (const auto rows = detail::checked_rows(w); !rows.ok()) return report(rows.status());
  return give_handle(Result(w), *weights);
}

bitmill_status bitmill_weights_pack(const bitmill_weights* weights, std::uint32_t flags,
                                    bitmill_weights** packed) {
  BITMILL_REQUIRE(weights);
  BITMILL_REQUIRE(packed);
  return give_handle(pack_weights(nullptr, *weights, flags, __func__), *packed);
}

bitmill_status bitmill_weights_pack_on(bitmill_context* context, const bitmill_weights* weights,
                                       std::uint32_t flags, bitmill_weights** packed) {
  BITMILL_REQUIRE(context);
  BITMILL_REQUIRE(weights);
  BITMILL_REQUIRE(packed);
  return give_handle(pack_weights(&context->value, *weights, flags, __func__), *packed);
}

bitmill_status bitmill_weights_to_ternary(const bitmill_weights* weights,
                                          const bitmill_ternary_options* options,
                                          bitmill_weights** ternary) {
  BITMILL_REQUIRE(weights);
  BITMILL_REQUIRE(ternary);
  const auto view = in_place(*weights, __func__);
  if (!view.ok()) return report(view.status());
  const auto config = config_of(options);
  if (!config.ok()) return report(config.status());
  return give_handle(TernaryWeights::from_weights(*view, *config), *ternary);
}

bitmill_status bitmill_weights_ternarize(const bitmill_input* floats, std::int32_t calibration,
                                         double parameter, const bitmill_ternary_options* options,
                                         bitmill_weights** ternary) {
  BITMILL_REQUIRE(floats);
  BITMILL_REQUIRE(ternary);
  const auto w = float_matrix<const float>("W", *floats);
  if (!w.ok()) return report(w.status());
  const auto method = calibration_of(calibration, parameter);
  if (!method.ok()) return report(method.status());
  auto config = config_of(options);
  if (!config.ok()) return report(config.status());
  config->calibration = *method;
  return give_handle(TernaryWeights::quantize(*w, *config), *ternary);
}

bitmill_status bitmill_weights_slice_rows(const bitmill_weights* weights, std::size_t first,
                                          std::size_t count, bitmill_weights** slice) {
  BITMILL_REQUIRE(weights);
  BITMILL_REQUIRE(slice);
  return visit_weights(*weights, [&](const auto& w) {
    return give_handle(slice_rows(w, first, count), *slice, weights->file);
  });
}

bitmill_status bitmill_weights_slice_cols(const bitmill_weights* weights, std::size_t first,
                                          std::size_t count, bitmill_weights** slice) {
  BITMILL_REQUIRE(weights);
  BITMILL_REQUIRE(slice);
  return visit_weights(*weights, [&](const auto& w) {
    return give_handle(slice_cols(w, first, count), *slice, weights->file);
  });
}

bitmill_status bitmill_weights_describe(const bitmill_weights* weights,
                                        bitmill_weights_info* info) {
  BITMILL_REQUIRE(weights);
  BITMILL_REQUIRE(info);
  *info = describe_weights(*weights);
  return BITMILL_OK;
}

void bitmill_weights_destroy(bitmill_weights* weights) { delete weights; }

bitmill_status bitmill_dequantize(const bitmill_weights* weights, const bitmill_output* out) {
  BITMILL_REQUIRE(weights);
  BITMILL_REQUIRE(out);
  const auto floats = float_matrix<float>("the output", *out);
  if (!floats.ok()) return report(floats.status());
  return report(visit_weights(*weights, [&](const auto& w) { return decode(w, *floats); }));
}

bitmill_status bitmill_gather_rows(const bitmill_weights* weights, const std::int32_t* ids,
                                   std::size_t count, const bitmill_output* out) {
  BITMILL_REQUIRE(weights);
  BITMILL_REQUIRE(out);
  if (count != 0) BITMILL_REQUIRE(ids);
  const auto rows = any_matrix<AnyOutput>("the output", out->data, out->layout);
  if (!rows.ok()) return report(rows.status());
  return visit_weights(*weights, [&](const auto& w) {
    return report(gather_rows(w, {ids, count}, *rows));
  });
}

bitmill_status bitmill_matmul(bitmill_context* context, const bitmill_input* x,
                              const bitmill_projection* projections, std::size_t count,
                              const bitmill_matmul_options* options) {
  BITMILL_REQUIRE(context);
  BITMILL_REQUIRE(x);
  const auto run = [&](const AnyInput& input, std::span<const Projection> list,
                       const MatmulOptions& how, const std::optional<Routing>& routing) {
    return routing ? matmul_experts(context->value, input, *routing, list, how)
                   : matmul(context->value, input, list, how);
  };
  return report(with_product(*x, projections, count, options ? *options : default_options, run));
}

bitmill_status bitmill_prepared_create(bitmill_prepared** prepared) {
  BITMILL_REQUIRE(prepared);
  return give_handle(Result(PreparedActivations()), *prepared);
}

bitmill_status bitmill_prepared_fill(bitmill_prepared* prepared, bitmill_context* context,
                                     const bitmill_input* x, const bitmill_weights* const* weights,
                                     std::size_t count, const bitmill_matmul_options* options) {
  BITMILL_REQUIRE(prepared);
  BITMILL_REQUIRE(context);
  BITMILL_REQUIRE(x);
  if (count != 0) BITMILL_REQUIRE(weights);
  constexpr std::size_t limit = detail::Input::most_forms;
  if (count > limit)
    return report(invalid_argument("there are ", count, " weights; the limit is ", limit));
  const auto how = options_of(options ? *options : default_options);
  if (!how.ok()) return report(how.status());
  const auto input = any_input(*x);
  if (!input.ok()) return report(input.status());

  detail::ShortList<AnyWeights, limit> list;
  for (std::size_t i = 0; i < count; ++i) {
    BITMILL_REQUIRE(weights[i]);
    list.add(any_weights(*weights[i]));
  }
  return report(prepared->value.prepare(context->value, *input, list.span(), *how));
}

void bitmill_prepared_destroy(bitmill_prepared* prepared) { delete prepared; }

bitmill_status bitmill_task_workspace(const bitmill_task* task, std::size_t* bytes) {
  BITMILL_REQUIRE(task);
  BITMILL_REQUIRE(bytes);
  return report(with_task(*task, [&](const Task& made) {
    *bytes = made.workspace_bytes();
    return Status();
  }));
}

bitmill_status bitmill_task_prepare(const bitmill_task* task, void* workspace, std::size_t bytes,
                                    std::uint32_t thread, std::uint32_t threads) {
  BITMILL_REQUIRE(task);
  if (bytes != 0) BITMILL_REQUIRE(workspace);
  return report(with_task(*task, [&](const Task& made) {
    return made.prepare(bytes_at(workspace, bytes), thread, threads);
  }));
}

bitmill_status bitmill_task_compute(const bitmill_task* task, void* workspace, std::size_t bytes,
                                    std::uint32_t thread, std::uint32_t threads) {
  BITMILL_REQUIRE(task);
  if (bytes != 0) BITMILL_REQUIRE(workspace);
  return report(with_task(*task, [&](const Task& made) {
    return made.compute(bytes_at(workspace, bytes), thread, threads);
  }));
}
