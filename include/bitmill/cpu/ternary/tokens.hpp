// Bringing X into the form that a ternary kernel reads.
#pragma once

#include <cstddef>

#include "bitmill/core/rows.hpp"
#include "bitmill/cpu/blocking.hpp"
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

/// A prepared token has this many bytes, and then its scale. Floats stay where they are.
inline std::size_t token_length(const TritMatrix& w, const TritKernels& kernels) {
  return kernels.form == TokenForm::floats ? 0 : w.padded_words() * word_bytes(kernels.form);
}

inline void prepare_token(const TernaryInput& x, std::size_t token, const TritMatrix& w,
                          const TritKernels& kernels, std::byte* to) {
  const float scale = kernels.form == TokenForm::floats ? kernels.inspect(x.floats[token], w.cols())
                      : kernels.form == TokenForm::bits
                          ? prepare_words<BitWord>(x, token, w, kernels, to)
                          : prepare_words<ByteWord>(x, token, w, kernels, to);
  write(to + token_length(w, kernels), scale);
}

/// `prepared` has what prepare_token wrote for each of `floats`.
inline Tokens tokens_of(const InputRows& floats, const InputRows& prepared, const TritMatrix& w,
                        const TritKernels& kernels) {
  return {
      kernels.form == TokenForm::floats ? floats : prepared,
      {prepared.data + token_length(w, kernels), prepared.count, sizeof(float), prepared.stride}};
}

}  // namespace bitmill::detail
