// Preparing X: the one place where tokens are brought into the forms that some kernels read. Each
// token has a record that holds its forms side by side.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>

#include "bitmill/core/any_view.hpp"
#include "bitmill/core/projection.hpp"
#include "bitmill/core/short_list.hpp"
#include "bitmill/cpu/driver/plan.hpp"

namespace BITMILL_DETAIL {

/// X, checked, with the forms that are wanted of it.
class Input {
 public:
  /// With its gate, each projection may want two.
  static constexpr std::size_t most_forms = 2 * max_projections;

  /// `borrows` is whether kernels that read floats may read them from X itself.
  Status take(const AnyView<const void>& x, bool borrows) {
    const auto rows = x.checked("X", max_cols);
    if (!rows.ok()) return rows.status();
    rows_ = *rows;
    cols_ = x.view.cols;
    element_ = x.element;
    borrows_ = borrows && element_ == Element::f32;
    return {};
  }

  /// For TernaryWeights alone.
  Status take(const PlanesView& planes) {
    if (Status status = check_planes("X", planes); !status.ok()) return status;
    planes_ = &planes;
    rows_.count = planes.rows;
    cols_ = planes.cols;
    return {};
  }

  void want(const Plan& plan) {
    if (plan.transform != 0 && !basis_of(plan.transform))
      bases_.add(Basis{plan.transform, plan.w.transform, place(cols_ * sizeof(float))});
    if (!has_floats(plan)) floats_at_ = place(cols_ * sizeof(float));
    if (plan.x->prepare && !find(plan))
      forms_.add(Form{plan.x, rounding_of(plan),
                      place(plan.x->prepared_bytes(cols_, plan.options.activations))});
  }

  bool has(const Plan& plan) const { return has_floats(plan) && (!plan.x->prepare || find(plan)); }

  std::size_t rows() const { return rows_.count; }
  std::size_t cols() const { return cols_; }
  const void* address() const { return rows_.data; }
  bool is_planes() const { return planes_ != nullptr; }

  bool overlaps(const OutputRows& memory) const {
    if (!planes_) return overlap(rows_, memory);
    return overlap(as_row(std::as_bytes(planes_->plus)), memory) ||
           overlap(as_row(std::as_bytes(planes_->minus)), memory);
  }

  /// From one record to the next. It is 0 where there is nothing to prepare.
  std::size_t stride() const { return bytes_ == 0 ? 0 : spread_stride(bytes_); }

  /// What `prepare` needs of a thread's scratch memory.
  std::size_t thread_bytes() const {
    return element_ == Element::f32 || floats_at_ ? 0 : round_up(cols_ * sizeof(float), cache_line);
  }

  void prepare(Range tokens, std::byte* records, std::byte* scratch) const {
    for (std::size_t token = tokens.begin; bytes_ != 0 && token < tokens.end; ++token)
      prepare_token(token, records + token * stride(), scratch);
  }

  /// All the tokens, on a ThreadPool whose threads' scratch memory is `distance` apart.
  template <class Pool>
  void prepare(Pool& pool, std::byte* records, std::byte* scratch, std::size_t distance) const {
    if (bytes_ == 0) return;
    const std::size_t each = ceil_div(least_item / 8, cols_);  // rounding costs many products
    pool.for_ranges(ceil_div(rows(), each),
                    [&](std::size_t begin, std::size_t end, std::size_t thread) {
                      prepare(Range{0, rows()}.piece(begin * each, (end - begin) * each), records,
                              scratch + thread * distance);
                    });
  }

  /// Once the records hold all that any kernel reads, X itself may go.
  void forget_source() { rows_ = {nullptr, rows_.count, 0, 0}; }

  /// `picks` are some of the tokens, or null for all.
  Tokens tokens_for(const Plan& plan, const std::byte* records, const std::uint32_t* picks) const {
    const auto in_records = [&](std::size_t at) {
      return InputRows{records + at, rows(), 0, stride()};
    };
    const Form* const form = find(plan);
    const Basis* const basis = basis_of(plan.transform);
    return {{basis        ? in_records(basis->at)
             : floats_at_ ? in_records(*floats_at_)
                          : rows_,
             picks},
            {form ? in_records(form->at) : InputRows{}, picks}};
  }

 private:
  /// What a kernel's `prepare` may be told besides the token.
  struct Rounding {
    Activations activations;
    float threshold;
    std::uint64_t transform;

    bool operator==(const Rounding&) const = default;
  };

  struct Form {
    const TokenLayout* layout;
    Rounding rounding;
    std::size_t at;  ///< In a record.
  };

  /// The floats of a token, after a transform.
  struct Basis {
    std::uint64_t hash;
    InputTransform transform;  ///< Read only while X is prepared.
    std::size_t at;
  };

  static Rounding rounding_of(const Plan& plan) {
    const Activations activations = plan.options.activations;
    return {activations, activations == Activations::ternary ? plan.options.ternary_threshold : 0,
            plan.transform};
  }

  const Basis* basis_of(std::uint64_t transform) const {
    for (const Basis& basis : bases_) {
      if (basis.hash == transform) return &basis;
    }
    return nullptr;
  }

  /// Whether the floats that the kernel reads are there, if it reads any.
  bool has_floats(const Plan& plan) const {
    if (!plan.x->reads_floats()) return true;
    return plan.transform != 0 ? basis_of(plan.transform) != nullptr : borrows_ || floats_at_;
  }

  std::size_t place(std::size_t bytes) {
    return std::exchange(bytes_, bytes_ + round_up(bytes, cache_line));
  }

  const Form* find(const Plan& plan) const {
    for (const Form& form : forms_) {
      if (form.layout->prepare == plan.x->prepare && form.rounding == rounding_of(plan))
        return &form;
    }
    return nullptr;
  }

  void prepare_token(std::size_t token, std::byte* record, std::byte* scratch) const {
    const std::byte* floats = rows_[token];
    if (floats_at_ || element_ != Element::f32) {
      std::byte* const widened = floats_at_ ? record + *floats_at_ : scratch;
      read_floats(element_, floats, size_of(element_), cols_, widened);
      floats = widened;
    }
    for (const Basis& basis : bases_)
      apply_transform(basis.transform, floats, cols_, reinterpret_cast<float*>(record + basis.at));
    for (const Form& form : forms_) {
      const Basis* const basis = basis_of(form.rounding.transform);
      TokenSource source{.floats = basis ? record + basis->at : floats,
                         .activations = form.rounding.activations,
                         .threshold = form.rounding.threshold,
                         .planes = planes_,
                         .plane_row = token};
      // Forms with blocks of one length differ only in their sums, so the first rounds for all.
      for (const Form* done = forms_.begin(); done != &form && !source.rounded; ++done) {
        if (!done->layout->codes_in_order || done->layout->block_cols != form.layout->block_cols ||
            done->rounding.transform != form.rounding.transform)
          continue;
        source.rounded = record + done->at;
        source.rounded_block_bytes = done->layout->block_bytes;
      }
      form.layout->prepare(source, cols_, record + form.at);
    }
  }

  InputRows rows_{};
  const PlanesView* planes_ = nullptr;
  std::size_t cols_ = 0;
  Element element_ = Element::f32;
  bool borrows_ = false;
  std::optional<std::size_t> floats_at_;
  ShortList<Basis, most_forms> bases_;
  ShortList<Form, most_forms> forms_;
  std::size_t bytes_ = 0;
};

/// What PreparedActivations hold. Tasks share it, and so see each new filling.
struct PreparedInput {
  Input input;
  Buffer records;
  Isa isa = Isa::best;  ///< For which it was filled, or `best` while it holds nothing.
};

}  // namespace BITMILL_DETAIL
