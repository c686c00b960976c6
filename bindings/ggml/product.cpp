#include "product.hpp"

#include <algorithm>
#include <cstdint>

namespace bitmill::plugin {
namespace {

/// Where a matrix of a tensor starts, counting along axis 2 and then axis 3.
std::size_t matrix_offset(const ggml_tensor& tensor, std::size_t matrix) {
  return matrix % extent(tensor, 2) * tensor.nb[2] + matrix / extent(tensor, 2) * tensor.nb[3];
}

template <class T>
BatchView<T> sequences_of(const ggml_tensor& tensor, std::size_t first, std::size_t count) {
  return {reinterpret_cast<T*>(static_cast<std::byte*>(tensor.data) + matrix_offset(tensor, first)),
          count,
          extent(tensor, 1),
          extent(tensor, 0),
          tensor.nb[1] / sizeof(T),
          tensor.nb[2] / sizeof(T)};
}

AnyInput input_of(const ggml_tensor& x, std::size_t first, std::size_t count) {
  if (x.type == GGML_TYPE_F16) return sequences_of<const Half>(x, first, count);
  if (x.type == GGML_TYPE_BF16) return sequences_of<const Bfloat16>(x, first, count);
  return sequences_of<const float>(x, first, count);
}

/// Whether the elements of each row are adjacent, and the rows of each matrix ascend.
bool has_rows(const ggml_tensor& tensor) {
  const std::size_t element = ggml_type_size(tensor.type);
  return tensor.nb[0] == element && tensor.nb[1] % element == 0 && tensor.nb[2] % element == 0 &&
         (tensor.ne[1] == 1 || tensor.nb[1] >= ggml_row_size(tensor.type, tensor.ne[0]));
}

/// Not so after ggml_permute, which interleaves them.
bool matrices_ascend(const ggml_tensor& tensor) {
  return tensor.nb[2] >=
         (extent(tensor, 1) - 1) * tensor.nb[1] + ggml_row_size(tensor.type, tensor.ne[0]);
}

/// Whether all matrices can be read as one.
bool is_stacked(const ggml_tensor& tensor) {
  return tensor.ne[2] == 1 || tensor.nb[2] == extent(tensor, 1) * tensor.nb[1];
}

}  // namespace

bool Product::suits(const ggml_tensor& node) {
  if ((node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID) || ggml_is_empty(&node))
    return false;
  const ggml_tensor& w = *node.src[0];
  const ggml_tensor& x = *node.src[1];
  const bool floats =
      x.type == GGML_TYPE_F32 || x.type == GGML_TYPE_F16 || x.type == GGML_TYPE_BF16;
  if (!floats || !format_of(w.type) || ggml_is_empty(&w) || !has_rows(w) || !has_rows(x))
    return false;
  if (node.op == GGML_OP_MUL_MAT) return true;
  const ggml_tensor& ids = *node.src[2];
  return has_rows(ids) && (x.ne[1] == 1 || x.ne[1] == ids.ne[0]) &&
         (is_stacked(w) || packed_owner(w));
}

bool Product::splits_bundles(const ggml_tensor& node) {
  const ggml_tensor& w = *node.src[0];
  return node.op == GGML_OP_MUL_MAT && !ggml_is_matrix(&w) &&
         extent(w, 1) % detail::bundle_rows != 0;
}

Product::Product(const ggml_tensor& node, Activations activations)
    : y_(node),
      w_(*node.src[0]),
      x_(*node.src[1]),
      ids_(node.op == GGML_OP_MUL_MAT_ID ? node.src[2] : nullptr),
      activations_(activations),
      packed_(packed_owner(w_)),
      matrices_(ids_ ? 1 : extent(w_, 2) * extent(w_, 3)),
      rows_(extent(w_, 1) * (ids_ ? extent(w_, 2) : 1)),
      row_bytes_(ggml_row_size(w_.type, w_.ne[0])),
      sequences_(matrices_ascend(x_) ? extent(x_, 2) / (ids_ ? 1 : extent(w_, 2)) : 1),
      jobs_(extent(x_, 2) / sequences_ * extent(x_, 3)) {
  if (packed_ && !can_borrow()) copy_bytes_ = matrices_ * rows_ * row_bytes_;
}

Result<PackedWeights> Product::packed_matrix(std::size_t matrix) const {
  if (!packed_) return detail::invalid_argument("the weights are not packed");
  return packed_->slice(w_.view_offs + matrix_offset(w_, matrix), w_.nb[1], rows_, extent(w_, 0));
}

bool Product::can_borrow() const {
  if (!w_.view_src) return !splits_bundles(y_);
  if (ids_ && !is_stacked(w_)) return false;
  for (std::size_t matrix = 0; matrix < matrices_; ++matrix) {
    if (!packed_matrix(matrix).ok()) return false;
  }
  return true;
}

void Product::copy_weights(std::byte* copy, unsigned thread, unsigned threads) const {
  if (!packed_) return;
  const std::size_t height = extent(w_, 1);
  for (std::size_t row = thread; row < matrices_ * rows_; row += threads) {
    const std::size_t offset =
        w_.view_offs + matrix_offset(w_, row / height) + row % height * w_.nb[1];
    packed_->read(offset, {copy + row * row_bytes_, row_bytes_});
  }
}

template <class Use>
Status Product::with_task(std::size_t job, unsigned threads, const std::byte* copy, Use use) const {
  const std::size_t first = job * sequences_;
  TaskOptions options{.threads = threads, .isa = settings.isa, .matmul = {activations_}};
  std::size_t matrix = 0;
  if (ids_) {
    const std::size_t stride = ids_->nb[1] / sizeof(std::int32_t);
    options.routing = Routing{{static_cast<const std::int32_t*>(ids_->data) + first * stride,
                               sequences_, extent(*ids_, 0), stride},
                              extent(w_, 2)};
  } else {  // ggml repeats each matrix of W over neighbouring ones of X, along both outer axes
    const std::size_t inner = first % extent(x_, 2) / (extent(x_, 2) / extent(w_, 2));
    const std::size_t outer = first / extent(x_, 2) / (extent(x_, 3) / extent(w_, 3));
    matrix = outer * extent(w_, 2) + inner;
  }

  const auto with_weights = [&](const AnyWeights& w) -> Status {
    const Projection projection{w, sequences_of<float>(y_, first, sequences_)};
    const auto task = Task::create(input_of(x_, first, sequences_), {projection}, options);
    return task.ok() ? use(*task) : task.status();
  };
  if (packed_ && copy_bytes_ == 0) {
    const auto w = packed_matrix(matrix);
    return w.ok() ? with_weights(*w) : w.status();
  }
  const std::size_t stride = packed_ ? row_bytes_ : std::max(w_.nb[1], row_bytes_);
  const std::byte* const data =
      packed_ ? copy + matrix * rows_ * stride
              : static_cast<const std::byte*>(w_.data) + matrix_offset(w_, matrix);
  return with_weights(WeightsView{static_cast<Format>(w_.type),
                                  {data, (rows_ - 1) * stride + row_bytes_},
                                  rows_,
                                  extent(w_, 0),
                                  stride});
}

Result<std::size_t> Product::workspace_bytes(unsigned threads) const {
  // All jobs have one shape. A copy has no memory yet, so the packed bytes stand in for it.
  const auto* const stand_in = static_cast<const std::byte*>(owner(w_).data);
  std::size_t most = 0;
  const auto measure = [&](unsigned team, std::size_t teams) {
    return with_task(0, team, stand_in, [&](const Task& task) {
      most = std::max(most, task.workspace_bytes() * teams);
      return Status{};
    });
  };
  if (Status status = measure(threads, 1); !status.ok()) return status;
  if (jobs_ > 1) {
    if (Status status = measure(1, threads); !status.ok()) return status;
  }
  return copy_bytes_ + most;
}

Status Product::run(const ggml_compute_params& params) const {
  const auto thread = static_cast<unsigned>(params.ith);
  const auto threads = static_cast<unsigned>(params.nth);
  const auto barrier = [&] { settings.barrier(params.threadpool); };
  auto* const copy = static_cast<std::byte*>(params.wdata);
  if (params.wsize < copy_bytes_) return detail::invalid_argument("the work buffer is too small");
  std::span<std::byte> workspace{copy + copy_bytes_, params.wsize - copy_bytes_};
  if (copy_bytes_ != 0) {
    copy_weights(copy, thread, threads);
    barrier();
  }

  // Where jobs share out evenly enough, such as the heads of latent attention, each thread takes
  // whole ones and waits for nobody. A bad id must reach all threads, so experts never do.
  const bool alone = !ids_ && (jobs_ % threads == 0 || jobs_ >= std::size_t{4} * threads);
  const unsigned team = alone ? 1 : threads;
  const unsigned member = alone ? 0 : thread;
  if (alone) {
    const std::size_t share = workspace.size() / threads;
    workspace = workspace.subspan(thread * share, share);
  }
  for (std::size_t job = thread - member; job < jobs_; job += threads / team) {
    Status status = with_task(job, team, copy, [&](const Task& task) {
      if (!alone && job != 0) barrier();  // the last job has the workspace until all are through
      if (Status prepared = task.prepare(workspace, member, team); !prepared.ok()) return prepared;
      if (!alone) barrier();
      return task.compute(workspace, member, team);
    });
    if (!status.ok()) return status;
  }
  return {};
}

}  // namespace bitmill::plugin
