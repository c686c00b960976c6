// X in all the forms that some weights' kernels read. Each token has a record that holds them side
// by side.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <utility>

#include "bitmill/core/any_view.hpp"
#include "bitmill/cpu/ternary/tokens.hpp"

namespace bitmill {

/// The most projections that one call takes.
inline constexpr std::size_t max_projections = 8;

namespace detail {

/// What one matrix's kernels want of a token. With neither kind of kernels, nothing.
struct TokenRecipe {
  const KernelSet* blocks = nullptr;
  const TritKernels* trits = nullptr;
  const TritMatrix* matrix = nullptr;
  Activations activations = Activations::automatic;
  float threshold = 0;

  bool rounds_blocks() const { return blocks && blocks->quantize; }
  bool reads_floats() const {
    return trits ? trits->form == TokenForm::floats : blocks && !blocks->quantize;
  }

  /// Besides the floats.
  std::size_t bytes(std::size_t cols) const {
    if (trits) return token_length(*matrix, *trits) + sizeof(float);
    return rounds_blocks() ? blocks->token_bytes(cols) : 0;
  }

  bool same_as(const TokenRecipe& other) const {
    if (!trits || !other.trits)
      return rounds_blocks() && other.rounds_blocks() && blocks->quantize == other.blocks->quantize;
    return trits->form == other.trits->form && activations == other.activations &&
           threshold == other.threshold;
  }
};

class TokenForms {
 public:
  /// With its gate, each projection may want two.
  static constexpr std::size_t capacity = 2 * max_projections;

  TokenForms() = default;

  /// `borrows` is whether kernels that read floats may read them from X itself.
  TokenForms(std::size_t cols, Element element, bool borrows)
      : cols_(cols), element_(element), borrows_(borrows && element == Element::f32) {}

  void add(const TokenRecipe& recipe) {
    if (has(recipe)) return;
    if (recipe.reads_floats() && !borrows_ && !floats_at_) floats_at_ = take(cols_ * sizeof(float));
    if (recipe.bytes(cols_) != 0) forms_[count_++] = {recipe, take(recipe.bytes(cols_))};
  }

  bool has(const TokenRecipe& recipe) const {
    return (!recipe.reads_floats() || borrows_ || floats_at_) &&
           (recipe.bytes(cols_) == 0 || find(recipe));
  }

  std::size_t cols() const { return cols_; }

  /// The distance between records. It is 0 where there is nothing to prepare.
  std::size_t stride() const { return bytes_ == 0 ? 0 : spread_stride(bytes_); }

  /// What `prepare` needs of a thread's scratch memory.
  std::size_t thread_bytes() const {
    return element_ == Element::f32 || floats_at_ ? 0 : round_up(cols_ * sizeof(float), cache_line);
  }

  void prepare(const std::byte* token, std::byte* record, std::byte* scratch) const {
    if (floats_at_ || element_ != Element::f32) {
      std::byte* const floats = floats_at_ ? record + *floats_at_ : scratch;
      read_floats(element_, token, size_of(element_), cols_, floats);
      token = floats;
    }
    for (std::size_t i = 0; i < count_; ++i) {
      const auto& [recipe, at] = forms_[i];
      if (recipe.trits) {
        const TernaryInput x{
            {token, 1, cols_ * sizeof(float), 0}, recipe.activations, recipe.threshold};
        prepare_token(x, 0, *recipe.matrix, *recipe.trits, record + at);
      } else {
        recipe.blocks->quantize(source_for(i, token, record), cols_, record + at);
      }
    }
  }

  /// X as floats, where a recipe reads them.
  InputRows floats(const InputRows& x, const std::byte* records) const {
    return floats_at_ ? InputRows{records + *floats_at_, x.count, cols_ * sizeof(float), stride()}
                      : x;
  }

  /// All else that a recipe asked for.
  InputRows prepared(const TokenRecipe& recipe, std::size_t m, const std::byte* records) const {
    const Form* form = find(recipe);
    return {form ? records + form->at : nullptr, m, recipe.bytes(cols_), stride()};
  }

 private:
  struct Form {
    TokenRecipe recipe;
    std::size_t at = 0;
  };

  std::size_t take(std::size_t bytes) {
    return std::exchange(bytes_, bytes_ + round_up(bytes, cache_line));
  }

  const Form* find(const TokenRecipe& recipe) const {
    for (std::size_t i = 0; i < count_; ++i) {
      if (forms_[i].recipe.same_as(recipe)) return &forms_[i];
    }
    return nullptr;
  }

  /// Forms with blocks of one length differ only in the sums that they add, so the first rounds for
  /// the others.
  TokenSource source_for(std::size_t index, const std::byte* floats,
                         const std::byte* record) const {
    for (std::size_t i = 0; i < index; ++i) {
      const KernelSet* done = forms_[i].recipe.blocks;
      if (done && done->codes_in_order &&
          done->token_block_cols == forms_[index].recipe.blocks->token_block_cols)
        return {floats, record + forms_[i].at, done->token_block_bytes};
    }
    return {floats};
  }

  std::size_t cols_ = 0;
  Element element_ = Element::f32;
  bool borrows_ = false;
  std::optional<std::size_t> floats_at_;
  std::array<Form, capacity> forms_{};
  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace detail
}  // namespace bitmill
