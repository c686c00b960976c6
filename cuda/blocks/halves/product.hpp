#pragma once

#include "blocks/upload.hpp"
#include "family.hpp"

namespace bitmill::detail::cu::blocks {

/// The launches of a plan from plan_halves().
Status multiply_halves(const Product& product, const Surveyed& w, float scale);

void load_halves(KernelLoader& loader, Format format);

}  // namespace bitmill::detail::cu::blocks
