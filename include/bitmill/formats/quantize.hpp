#pragma once

#include <cstddef>
#include <span>

#include "bitmill/formats/quantization.hpp"

#if BITMILL_HEADER_ONLY
#include "bitmill/formats/quantize_blocks.hpp"
#endif

namespace BITMILL_PUBLIC {

/// Writes `row_bytes(format, in.cols)` bytes for each row of a matrix or batch of float, Half or
/// Bfloat16, in a format with `can_quantize`. A value that the format cannot hold is an error, and
/// then nothing is written. cpu/quantize.hpp has the same on a context's threads.
template <Format... Formats, detail::InputView In = MatrixView<const float>>
Status quantize(const In& in, Format format, std::span<std::byte> out,
                const QuantizeOptions& options = {}) {
  const auto job = detail::checked_quantization<Formats...>(in, format, out, options);
  if (!job.ok()) return job.status();
  if (Status status = job->check(*job, {0, job->blocks}); !status.ok()) return status;
  job->encode(*job, {0, job->blocks});
  return {};
}

}  // namespace BITMILL_PUBLIC
