// quantize on a context's threads. It brings none of the kernels.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "bitmill/cpu/context.hpp"
#include "bitmill/formats/quantize.hpp"

namespace BITMILL_PUBLIC {

/// The same bytes, or the same error, as without a context, whatever the number of threads.
template <Format... Formats, detail::InputView In = MatrixView<const float>>
Status quantize(Context& context, const In& in, Format format, std::span<std::byte> out,
                const QuantizeOptions& options = {}) {
  const auto state = detail::checked_state(context);
  if (!state.ok()) return state.status();
  const auto job = detail::checked_quantization<Formats...>(in, format, out, options);
  if (!job.ok()) return job.status();

  return detail::with_sole_use(**state, [&]() -> Status {
    detail::ThreadPool& pool = (*state)->pool;
    std::atomic<bool> refused = false;
    pool.for_ranges(job->blocks, [&](std::size_t begin, std::size_t end, std::size_t) {
      if (!job->check(*job, {begin, end}).ok()) refused = true;
    });
    if (refused) return job->check(*job, {0, job->blocks});  // to name the first of several

    pool.for_ranges(job->blocks, [&](std::size_t begin, std::size_t end, std::size_t) {
      job->encode(*job, {begin, end});
    });
    return {};
  });
}

}  // namespace BITMILL_PUBLIC
