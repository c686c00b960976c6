// quantize on a context's threads. It brings none of the kernels.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "bitmill/cpu/context.hpp"
#include "bitmill/formats/quantize.hpp"

namespace BITMILL_DETAIL {

BITMILL_ENTRY Status run_quantization(ContextState& state, const Quantization& job);

#if BITMILL_DEFINES

BITMILL_ENTRY Status run_quantization(ContextState& state, const Quantization& job) {
  return with_sole_use(state, [&]() -> Status {
    std::atomic<bool> refused = false;
    state.pool.for_ranges(job.blocks, [&](std::size_t begin, std::size_t end, std::size_t) {
      if (!job.check(job, {begin, end}).ok()) refused = true;
    });
    if (refused) return job.check(job, {0, job.blocks});  // to name the first of several

    state.pool.for_ranges(job.blocks, [&](std::size_t begin, std::size_t end, std::size_t) {
      job.encode(job, {begin, end});
    });
    return {};
  });
}

#endif

}  // namespace BITMILL_DETAIL

namespace BITMILL_PUBLIC {

/// The same bytes, or the same error, as without a context, whatever the number of threads.
template <Format... Formats, detail::InputView In = MatrixView<const float>>
Status quantize(Context& context, const In& in, Format format, std::span<std::byte> out,
                const QuantizeOptions& options = {}) {
  const auto state = detail::checked_state(context);
  if (!state.ok()) return state.status();
  const auto job = detail::checked_quantization<Formats...>(in, format, out, options);
  return job.ok() ? detail::run_quantization(**state, *job) : job.status();
}

}  // namespace BITMILL_PUBLIC
