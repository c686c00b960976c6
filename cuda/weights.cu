// cuda::Weights: uploading them, slicing them and reading their rows.
#include <numeric>

#include "bitmill/formats/format_set.hpp"
#include "bitmill/formats/weight_rows.hpp"
#include "bitmill/gpu/sharing.hpp"
#include "sorting.hpp"
#include "staged.hpp"
#include "transform.hpp"
#include "uploaded.hpp"

namespace bitmill {
namespace detail::cu {

#ifndef BITMILL_CUDA_BLOCKS
Result<std::unique_ptr<Resident>> upload_blocks(const WeightsView& w, const InputRows& /*rows*/,
                                                DeviceMemory& /*memory*/) {
  return error(StatusCode::unsupported, name(w.format), " needs a build with BITMILL_CUDA_BLOCKS");
}
#endif

#ifndef BITMILL_CUDA_TERNARY
Result<std::unique_ptr<Resident>> upload_ternary(const TernaryWeights& /*w*/,
                                                 DeviceMemory& /*memory*/) {
  return error(StatusCode::unsupported, "TernaryWeights need a build with BITMILL_CUDA_TERNARY");
}
#endif

namespace {

Status keep(Result<std::unique_ptr<Resident>> resident, Uploaded& to) {
  if (!resident.ok()) return resident.status();
  to.resident = *std::move(resident);
  to.traits = to.resident->traits;
  return {};
}

// These two check the weights, and put them in `to.memory`.

Status fill(const WeightsView& w, Uploaded& to) {
  const auto rows = checked_stack_rows(w);
  if (!rows.ok()) return rows.status();
  if (Status status = check_built(w.format); !status.ok()) return status;
  const bool dense = is_dense(w.format);
  to.traits = {dense ? gpu::WeightKind::dense : gpu::WeightKind::blocks, w.format, w.rows, w.cols};
  const auto scales = to.memory->upload(w.expert_scales);
  if (!scales.ok()) return scales.status();
  if (*scales != nullptr) to.expert_scales = {*scales, w.expert_scales.size()};
  if (w.rows == 0 || w.cols == 0) return {};
  if (w.transform.hadamard > longest_hadamard) {
    return error(StatusCode::unsupported, "on a GPU a Hadamard transform may be at most ",
                 longest_hadamard, " long, got ", w.transform.hadamard);
  }
  const auto columns = to.memory->upload(w.transform.columns);
  if (!columns.ok()) return columns.status();
  auto resident = (dense ? upload_dense : upload_blocks)(w, *rows, *to.memory);
  if (resident.ok()) {
    (*resident)->traits.transform = hash_of(w.transform);
    (*resident)->transform = {{*columns, *columns ? w.transform.columns.size() : 0},
                              w.transform.hadamard};
  }
  return keep(std::move(resident), to);
}

Status fill(const TernaryWeights& w, Uploaded& to) {
  to.traits = {.kind = gpu::WeightKind::ternary, .n = w.rows(), .k = w.cols()};
  return w.rows() == 0 || w.cols() == 0 ? Status() : keep(upload_ternary(w, *to.memory), to);
}

template <class HostWeights>
Result<std::size_t> measure(const HostWeights& w) {
  Uploaded nowhere;
  nowhere.memory.emplace();
  if (Status status = fill(w, nowhere); !status.ok()) return status;
  return nowhere.memory->bytes_to_borrow();
}

Status load_kernels(const Uploaded& uploaded, const gpu::Target& target) {
  KernelLoader loader;
  load_staged(loader);
  load_sorting(loader);
  load_transform(loader);
  if (uploaded.resident) uploaded.resident->load(loader, target);
  return loader.status();
}

Status gather(cuda::Stream stream, const CheckedWeights& w, const std::int32_t* ids,
              const OutputRows& rows, Element element) {
  if (Status status = check_no_expert_scales(w.expert_scales); !status.ok()) return status;
  if (Status status = refuse_transform(w.transform(), "read back on a GPU"); !status.ok())
    return status;
  if (overlap(w.memory, rows)) return invalid_argument("the output overlaps W");
  const auto out = as_output("the output", rows, element);
  if (!out.ok() || rows.empty()) return out.status();
  if (w.slice.traits.n == 0) return invalid_argument("W has no rows to gather");
  const DeviceScope scope(w.device->ordinal());
  if (!scope.status().ok()) return scope.status();
  return w.slice.whole->gather(queue_of(*w.device, stream), w.slice, {ids, w.slice.traits.n}, *out);
}

}  // namespace

struct WeightsAccess {
  /// `place` makes the DeviceMemory.
  template <class HostWeights, class Place>
  static Result<cuda::Weights> upload(const cuda::Device& device, const HostWeights& w,
                                      Place place) {
    auto shared = Shared<Uploaded>::create();
    if (!shared.ok()) return shared.status();
    Uploaded& uploaded = **shared;
    uploaded.device = device;
    uploaded.memory.emplace(place);
    const DeviceScope scope(device.ordinal());
    Status status = scope.status();
    if (status.ok()) status = fill(w, uploaded);
    if (status.ok()) status = load_kernels(uploaded, device.target());
    // A copy may return before it lands, and a non-blocking stream would not wait for it.
    if (status.ok()) status = check(cudaStreamSynchronize(nullptr), "finish the upload");
    if (!status.ok()) return status;

    cuda::Weights weights;
    weights.rows_ = {0, uploaded.traits.n};
    weights.cols_ = {0, uploaded.traits.k};
    weights.uploaded_ = *std::move(shared);
    return weights;
  }

  template <class HostWeights>
  static Result<cuda::Weights> upload_into(const cuda::Device& device, const HostWeights& w,
                                           std::span<std::byte> memory) {
    const auto needed = measure(w);
    if (!needed.ok()) return needed.status();
    if (memory.size() < *needed) {
      return invalid_argument("these weights need ", *needed, " bytes of device memory, got ",
                              memory.size());
    }
    if (*needed != 0 && memory.data() == nullptr) return invalid_argument("the memory is null");
    return upload(device, w, memory.first(*needed));
  }

  static Result<CheckedWeights> checked(const cuda::Weights& w) {
    if (!w.uploaded_)
      return invalid_argument("the weights were never uploaded, or were moved from");
    const Uploaded& all = *w.uploaded_;
    gpu::WeightTraits traits = all.traits;
    traits.n = w.rows();
    traits.k = w.cols();
    // The sparse forms cannot be cut by columns.
    if (traits.k != all.traits.k) traits.ternary = {traits.ternary.config};
    return CheckedWeights{&*all.device,
                          {all.resident.get(), w.rows_.begin, w.cols_.begin, traits},
                          scales_of_rows(all.expert_scales, all.traits.n, w.rows_.begin, traits.n),
                          as_row(all.memory->borrowed())};
  }

  static cuda::Weights part(cuda::Weights w, Range rows, Range cols) {
    w.rows_ = rows.shifted(w.rows_.begin);
    w.cols_ = cols.shifted(w.cols_.begin);
    return w;
  }
};

Result<CheckedWeights> checked_weights(const cuda::Weights& w) { return WeightsAccess::checked(w); }

}  // namespace detail::cu

namespace cuda {

using namespace detail;
using namespace detail::cu;

Result<Weights> Weights::upload(const Device& device, const WeightsView& w) {
  return WeightsAccess::upload(device, w, device.ordinal());
}

Result<Weights> Weights::upload(const Device& device, const TernaryWeights& w) {
  return WeightsAccess::upload(device, w, device.ordinal());
}

Result<Weights> Weights::upload_into(const Device& device, const WeightsView& w,
                                     std::span<std::byte> memory) {
  return WeightsAccess::upload_into(device, w, memory);
}

Result<Weights> Weights::upload_into(const Device& device, const TernaryWeights& w,
                                     std::span<std::byte> memory) {
  return WeightsAccess::upload_into(device, w, memory);
}

std::size_t Weights::memory_bytes() const { return uploaded_ ? uploaded_->memory->bytes() : 0; }

Result<std::size_t> upload_bytes(const WeightsView& w) { return measure(w); }
Result<std::size_t> upload_bytes(const TernaryWeights& w) { return measure(w); }

Result<Weights> slice_rows(const Weights& w, std::size_t first, std::size_t count) {
  const auto whole = checked_weights(w);
  if (!whole.ok()) return whole.status();
  const std::size_t unit = std::lcm<std::size_t>(row_grain(whole->slice.traits.kind),
                                                 rows_per_scale(whole->expert_scales, w.rows()));
  if (Status status = check_slice("rows", first, count, w.rows(), unit); !status.ok())
    return status;
  return WeightsAccess::part(w, {first, first + count}, {0, w.cols()});
}

Result<Weights> slice_cols(const Weights& w, std::size_t first, std::size_t count) {
  const auto whole = checked_weights(w);
  if (!whole.ok()) return whole.status();
  if (Status status = refuse_transform(whole->transform(), "cut by columns"); !status.ok())
    return status;
  if (Status status =
          check_slice("columns", first, count, w.cols(), col_grain(whole->slice.traits));
      !status.ok())
    return status;
  return WeightsAccess::part(w, {0, w.rows()}, {first, first + count});
}

Status gather_rows(Stream stream, const Weights& w, std::span<const std::int32_t> ids,
                   AnyOutput out) {
  const auto table = checked_weights(w);
  if (!table.ok()) return table.status();
  const AnyView<void>& view = ViewAccess::view(out);
  const auto rows = view.checked("the output", max_cols);
  if (!rows.ok()) return rows.status();
  if (rows->count != ids.size() || view.view.cols != w.cols()) {
    return invalid_argument("the rows to gather are ", ids.size(), " x ", w.cols(),
                            " but the output is ", rows->count, " x ", view.view.cols);
  }
  if (!ids.empty() && ids.data() == nullptr) return invalid_argument("the ids are null");
  if (Status status = check_aligned("the ids", ids.data()); !status.ok()) return status;
  if (overlap(as_row(std::as_bytes(ids)), *rows))
    return invalid_argument("the output overlaps the ids");
  return gather(stream, *table, ids.data(), *rows, view.element);
}

Status dequantize(Stream stream, const Weights& w, MatrixView<float> out) {
  const auto table = checked_weights(w);
  if (!table.ok()) return table.status();
  const auto rows = checked_output(out, w.rows(), w.cols());
  return rows.ok() ? gather(stream, *table, nullptr, *rows, Element::f32) : rows.status();
}

}  // namespace cuda
}  // namespace bitmill
