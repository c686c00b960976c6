// Products and attention on the CPU. `openmp` is how many of OpenMP's threads to run on, or 0.
#include <bitmill/attention.hpp>

#include "arrays.hpp"
#include "matrix.hpp"
#include "threads.hpp"

namespace bitmill::python {
namespace {

template <class T>
using Table = nb::ndarray<const T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

template <class T>
MatrixView<const T> view_of(const Table<T>& table) {
  return {table.data(), table.shape(0), table.shape(1)};
}

/// Python's callers know of no projections.
Status without_projection(const Status& status) {
  constexpr std::string_view prefix = "projection 0: ";
  if (!status.message().starts_with(prefix)) return status;
  return {status.code(), status.message().substr(prefix.size())};
}

void run(const In& x, const Projection& projection, const std::optional<Routing>& routing,
         std::string_view activations, unsigned openmp) {
  Array array(x);
  const auto input = array.input<AnyInput>();
  const MatmulOptions options = options_named(activations);
  if (openmp != 0 && has_openmp()) {
    const auto task = Task::create(input, {projection}, {openmp, Isa::best, options, routing});
    must(without_projection(task.status()));
    return run_on_openmp(openmp, task);
  }
  must(without_projection(with_context([&](Context& context) {
    return routing ? matmul_experts(context, input, *routing, {projection}, options)
                   : matmul(context, input, {projection}, options);
  })));
}

void multiply(const In& x, const Matrix& w, const Out& y,
              const std::optional<Flat<const float>>& bias, std::string_view activations,
              unsigned openmp) {
  run(x, {.w = w.any(), .y = Array(y).output(), .bias = span_of(bias)}, {}, activations, openmp);
}

void multiply_experts(const In& x, const Matrix& w, const Out& y, std::size_t experts,
                      const Table<std::int32_t>& ids, const std::optional<Table<float>>& weights,
                      std::string_view activations, unsigned openmp) {
  Projection projection{w.any(), Array(y).output()};
  if (weights) projection.expert_weights = view_of(*weights);
  run(x, projection, Routing{view_of(ids), experts}, activations, openmp);
}

/// An array, and the format of its bytes unless it holds floats.
using CacheArgument = std::tuple<In, std::optional<std::string_view>>;

struct Cache {
  Array array;
  CacheView view;

  explicit Cache(const CacheArgument& given) : array(std::get<0>(given)) {
    const auto& format = std::get<1>(given);
    view = array.cache(format ? std::optional(format_named(*format)) : std::nullopt);
  }
};

/// Q and Y are [batch, tokens, heads * width].
void attend_batch(const In& q, const CacheArgument& k, const CacheArgument& v, const Out& y,
                  bool causal, std::size_t window, const std::optional<In>& mask,
                  std::optional<float> scale, float soft_cap,
                  const std::optional<Flat<const float>>& sinks, unsigned openmp) {
  if (q.ndim() != 3) throw Failure(invalid_argument("Q needs three dimensions"));
  Array queries(q);
  std::optional<Array> added;
  const Cache keys(k), values(v);
  if (keys.view.pages != q.shape(0))
    throw Failure(invalid_argument("Q has ", q.shape(0), " sequences but K has ", keys.view.pages));
  const std::vector<Sequence> sequences(q.shape(0), {q.shape(1), keys.view.rows});
  Attention attention{queries.input<AnyMatrix>(),
                      keys.view,
                      values.view,
                      Array(y).output(),
                      sequences,
                      causal,
                      window,
                      {},
                      scale,
                      soft_cap,
                      span_of(sinks)};
  if (mask) attention.mask = added.emplace(*mask).input<AnyMatrix>();
  if (sequences.empty()) return;
  if (openmp != 0 && has_openmp())
    return run_on_openmp(openmp, AttentionTask::create(attention, {openmp}));
  must(with_context([&](Context& context) { return attend(context, attention); }));
}

/// For arrays of other libraries than NumPy and PyTorch, which then take it through DLPack.
nb::ndarray<nb::array_api> empty_like(const In& x, const std::vector<std::size_t>& shape) {
  std::size_t bytes = x.itemsize();
  for (const std::size_t size : shape) bytes = detail::checked_mul(bytes, size).value_or(SIZE_MAX);
  auto memory = std::make_unique<detail::Buffer>();
  must(memory->reserve(bytes));
  const nb::capsule owner(memory.get(),
                          [](void* held) noexcept { delete static_cast<detail::Buffer*>(held); });
  return {memory.release()->data(), shape.size(), shape.data(), owner, nullptr, x.dtype(),
          nb::device::cpu::value};
}

}  // namespace

void add_products(nb::module_& module) {
  module.def("matmul", multiply, WithoutGil());
  module.def("matmul_experts", multiply_experts, WithoutGil());
  module.def("attend", attend_batch, WithoutGil());
  module.def("empty_like", empty_like);
}

}  // namespace bitmill::python
