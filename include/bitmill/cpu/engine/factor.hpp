// Weights of any kind, checked and with their kernels chosen. It hides that kind from all that
// comes after.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>

#include "bitmill/cpu/engine/any_weights.hpp"
#include "bitmill/cpu/engine/token_forms.hpp"

namespace bitmill::detail {

/// What the choice of kernels depends on, besides the weights.
struct Setting {
  Isa isa = Isa::portable;
  std::size_t tokens = 0;  ///< One may visit several experts, and so count more than once in `m`.
  std::size_t m = 0;
  std::size_t threads = 1;
  MatmulOptions options{};
};

/// X for one factor.
struct FactorTokens {
  InputRows floats;
  InputRows prepared;
  const std::uint32_t* picks;
};

inline namespace BITMILL_FLAGS_NAMESPACE {

class Factor {
 public:
  static Result<Factor> create(const AnyWeights& w, const Setting& setting) {
    if (const auto* source = std::get_if<AnyWeights::InPlace>(&w.source_)) {
      const WeightsView& view = source->w;
      const auto rows = checked_stack_rows(view);
      if (!rows.ok()) return rows.status();
      if (row_period(view) > 1) return straddles(view.cols);
      return of_blocks(view.format, {*rows, view.cols, total_scale(view, *rows)}, view.rows, *rows,
                       view.expert_scales, source->find, setting);
    }
    if (const auto* source = std::get_if<AnyWeights::Packed>(&w.source_)) {
      const PackedShape& shape = PackedAccess::shape(source->w);
      const std::span<const std::byte> bytes = PackedAccess::bytes(source->w);
      if (shape.period > 1) return straddles(shape.cols);
      return of_blocks(shape.format, shape.stored_at(bytes.data()), shape.rows, as_row(bytes),
                       shape.expert_scales, source->find, setting);
    }
    if (const auto* source = std::get_if<AnyWeights::Ternary>(&w.source_))
      return of_trits(*source, setting);
    const auto& mismatch = *std::get_if<AnyWeights::Mismatch>(&w.source_);
    return invalid_argument("AnyWeights::of<", name(mismatch.compiled), "> was given ",
                            name(mismatch.given), " weights");
  }

  /// A factor only borrows from `w`. This keeps alive what bitmill allocated for it.
  static Owner owner_of(const AnyWeights& w) {
    if (const auto* source = std::get_if<AnyWeights::Packed>(&w.source_))
      return PackedAccess::owner(source->w);
    if (const auto* source = std::get_if<AnyWeights::Ternary>(&w.source_))
      return TernaryAccess::owner(source->w);
    return {};
  }

  std::size_t rows() const { return rows_; }
  std::size_t cols() const { return w_.cols; }
  const InputRows& memory() const { return memory_; }
  const void* address() const { return trits_ ? static_cast<const void*>(trits_) : memory_.data; }
  ExpertScales expert_scales() const { return expert_scales_; }
  const TokenRecipe& recipe() const { return recipe_; }

  /// Makes this the first of `experts` matrices that are stacked in its rows.
  Status unstack(std::size_t experts) {
    if (trits_) {
      return error(StatusCode::unsupported,
                   "TernaryWeights cannot be stacked as experts; TQ2_0 and I2_S weights can");
    }
    if (rows_ % experts != 0)
      return invalid_argument("W has ", rows_, " rows, which ", experts, " experts cannot share");
    if (!expert_scales_.empty() && expert_scales_.size() != experts)
      return invalid_argument("W has ", expert_scales_.size(), " expert scales, but there are ",
                              experts, " experts");
    rows_ /= experts;
    if (experts > 1 && rows_ % bundle_ != 0) {
      return invalid_argument("packed experts need N to be a multiple of ", bundle_, ", got ",
                              rows_);
    }
    w_.rows.count /= experts;
    return {};
  }

  Factor expert(std::size_t index) const {
    Factor other = *this;
    if (index != 0 && cols() != 0) other.w_.rows.data = w_.rows[index * w_.rows.count];
    other.w_.scale *= scale_of_expert(expert_scales_, index);
    return other;
  }

  /// For M above zero.
  Parts parts(std::size_t m) const {
    if (recipe_.blocks) return parts_of(w_, *recipe_.blocks, m);
    if (!recipe_.trits)
      return {{.tokens = 1, .rows = least_item, .rows_per_item = least_item}, m, rows_};
    return with_walk(m, [&](const auto& walk) { return parts_of_walk(walk, m, rows_); });
  }

  /// Parts that take at least the memory of those for any M up to `m`.
  Parts widest_parts(std::size_t m) const {
    return recipe_.blocks ? parts_of(w_, *recipe_.blocks, widest_blocking(*recipe_.blocks, m), m)
                          : parts(m);
  }

  /// `parts` are this factor's.
  void multiply(const FactorTokens& x, const Parts& parts, Range tokens, Range rows,
                const Epilogue& out, std::byte* scratch) const {
    if (recipe_.blocks) {
      const Picked<const std::byte> from{recipe_.rounds_blocks() ? x.prepared : x.floats, x.picks};
      return Product(from, w_, *recipe_.blocks, parts, out, scratch).multiply(tokens, rows);
    }
    if (!recipe_.trits) return write_zeros(tokens, rows, out);
    const TritKernels& kernels = *recipe_.trits;
    const TernaryOperands in{tokens_of(x.floats, x.prepared, trits_->trits, kernels), *trits_, out};
    with_walk(parts.m, [&](const auto& walk) {
      TernaryProduct(in, kernels, walk, parts, scratch).multiply(tokens, rows);
    });
  }

 private:
  static Status straddles(std::size_t cols) {
    return error(StatusCode::unsupported, "I2_S rows of ", cols,
                 " weights start within blocks: give them to the plain matmul, or make "
                 "TernaryWeights of them");
  }

  static Result<Factor> of_blocks(Format format, const StoredWeights& w, std::size_t rows,
                                  const InputRows& memory, ExpertScales expert_scales,
                                  KernelFinder find, const Setting& setting) {
    const auto activations = checked_activations(format, setting.options);
    if (!activations.ok()) return activations.status();
    const KernelSet& kernels =
        find(isa_for_tokens(setting.isa, setting.tokens), *activations == Activations::int8);
    Factor factor;
    factor.w_ = w;
    factor.rows_ = rows;
    factor.bundle_ = kernels.bundle;
    factor.memory_ = memory;
    factor.expert_scales_ = expert_scales;
    if (w.cols != 0) factor.recipe_.blocks = &kernels;
    return factor;
  }

  static Result<Factor> of_trits(const AnyWeights::Ternary& source, const Setting& setting) {
    const TernaryWeights& w = source.w;
    const auto choice = checked_choice(setting.isa, w, setting.m, setting.options);
    if (!choice.ok()) return choice.status();
    Factor factor;
    factor.w_.cols = w.cols();
    factor.rows_ = w.rows();
    factor.trits_ = &TernaryAccess::data(w);
    factor.kernel_ = choice->kernel;
    factor.threads_ = setting.threads;
    if (w.cols() != 0 && w.rows() != 0) {
      factor.recipe_ = {nullptr, source.find(setting.isa, *choice), &factor.trits_->trits,
                        choice->activations, setting.options.ternary_threshold};
    }
    return factor;
  }

  template <class Visit>
  std::invoke_result_t<Visit, CellWalk> with_walk(std::size_t m, const Visit& visit) const {
    return visit_walk(*trits_, kernel_, *recipe_.trits, m, threads_, visit);
  }

  /// The product over no columns.
  static void write_zeros(Range tokens, Range rows, const Epilogue& out) {
    const float zero = 0;
    for (std::size_t token = tokens.begin; token < tokens.end; ++token) {
      for (std::size_t row = rows.begin; row < rows.end; ++row)
        out.write({token, row, 1, 1, &zero, 1});
    }
  }

  StoredWeights w_{};
  std::size_t rows_ = 0;
  std::size_t bundle_ = 1;
  InputRows memory_{};
  ExpertScales expert_scales_;
  TokenRecipe recipe_;
  const TernaryData* trits_ = nullptr;
  TernaryKernel kernel_ = TernaryKernel::automatic;
  std::size_t threads_ = 1;
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
