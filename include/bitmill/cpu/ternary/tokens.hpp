// Bringing X into the form that a ternary kernel reads.
#pragma once

#include <cstddef>

#include "bitmill/core/rows.hpp"
#include "bitmill/cpu/schedule.hpp"
#include "bitmill/cpu/ternary/kernel_set.hpp"

namespace bitmill::detail {

/// X, already checked: floats with the way to round them, or the caller's planes.
struct TernaryInput {
  InputRows floats;
  Activations activations;
  float threshold = 0;
  const PlanesView* planes = nullptr;

  std::size_t count() const { return planes ? planes->rows : floats.count; }
};

struct Tokens {
  InputRows rows;
  InputRows scales;  ///< One float each.

  float scale(std::size_t token) const { return read<float>(scales[token]); }
};

/// Writes a token of words, padded like the weights, and returns its scale.
template <class Word>
float prepare_words(const TernaryInput& x, std::size_t token, const TritMatrix& w,
                    const TritKernels& kernels, std::byte* to) {
  auto* out = reinterpret_cast<Word*>(to);
  std::fill(out + w.words(), out + w.padded_words(), Word::from({}));
  if (x.activations == Activations::int8) return kernels.round(x.floats[token], w.cols(), to);
  if (x.planes == nullptr) return kernels.threshold(x.floats[token], w.cols(), x.threshold, to);
  for (std::size_t word = 0; word < w.words(); ++word)
    out[word] = Word::from(word_of(*x.planes, token, word));
  return 1;
}

inline float prepare_token(const TernaryInput& x, std::size_t token, const TritMatrix& w,
                           const TritKernels& kernels, std::byte* to) {
  if (kernels.form == TokenForm::floats) return kernels.inspect(x.floats[token], w.cols());
  if (kernels.form == TokenForm::bits) return prepare_words<BitWord>(x, token, w, kernels, to);
  return prepare_words<ByteWord>(x, token, w, kernels, to);
}

/// Reserves the product's scratch memory, and fills the tokens' part. Floats stay where they are.
inline Result<Tokens> prepare_tokens(const Schedule& schedule, const TernaryInput& x,
                                     const TritMatrix& w, const TritKernels& kernels) {
  const bool in_place = kernels.form == TokenForm::floats;
  const std::size_t length = in_place ? 0 : w.padded_words() * word_bytes(kernels.form);
  const std::size_t stride = in_place ? sizeof(float) : spread_stride(length + sizeof(float));
  const auto memory = schedule.reserve(stride);
  if (!memory.ok()) return memory.status();

  schedule.for_each_token(w.cols(), [&](std::size_t token) {
    std::byte* const to = *memory + token * stride;
    write(to + length, prepare_token(x, token, w, kernels, to));
  });
  return Tokens{in_place ? x.floats : InputRows{*memory, x.count(), length, stride},
                {*memory + length, x.count(), sizeof(float), stride}};
}

}  // namespace bitmill::detail
