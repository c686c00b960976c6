#pragma once

#include <cstddef>

namespace bitmill::detail {

/// How the values of X or Y are stored.
enum class Element { f32, f16, bf16 };

constexpr std::size_t size_of(Element element) { return element == Element::f32 ? 4 : 2; }

}  // namespace bitmill::detail
