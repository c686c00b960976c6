#pragma once

#include "bitmill/core/rows.hpp"
#include "blocks/panels.hpp"
#include "runtime.hpp"

namespace bitmill::detail::cu::blocks {

/// Copies W to the device as panels. `rows` are its checked rows.
Result<Panels> upload_panels(const WeightsView& w, const InputRows& rows, DeviceMemory& memory);

}  // namespace bitmill::detail::cu::blocks
