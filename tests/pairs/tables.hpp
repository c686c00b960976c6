// The kinds of weights, and the kinds of matrices, that pairs_test.cpp combines.
#pragma once

#include <bitmill.h>

#include <bitmill/eigen.hpp>
#include <functional>
#include <string>
#include <vector>

#include "cpu/driver/fixture.hpp"
#include "handles.hpp"

namespace bitmill::support::pairs_test {

/// Neither N nor half of it is a multiple of 16.
inline constexpr std::size_t n = 76;

/// C's handle holds weights of any kind, so it serves the calls of both languages.
struct Weights {
  std::vector<std::byte> bytes;
  bitmill_weights handle;

  template <class Visit>
  auto visit(const Visit& use) const {
    return std::visit(use, handle.value);
  }
  std::size_t cols() const {
    return visit([](const auto& w) { return detail::eigen::cols_of(w); });
  }
};

struct WeightsKind {
  std::string name;
  std::function<Weights()> make;
};

inline void PrintTo(const WeightsKind& kind, std::ostream* out) { *out << kind.name; }

/// Random blocks, as `change(view)` leaves them.
template <class Change>
WeightsKind blocks(std::string title, Format format, std::size_t rows, std::size_t cols,
                   Change change) {
  return {std::move(title), [=] {
            Weights w{random_weights(format, rows, cols, 1), {}};
            w.handle.value = change(WeightsView{format, w.bytes, rows, cols, 0, 0.5F});
            return w;
          }};
}

template <class Change>
WeightsKind trits(std::string title, std::size_t rows, std::size_t cols, double zeros,
                  Change change) {
  return {std::move(title), [=] {
            return Weights{{}, {change(*random_trits(rows, cols, zeros, 0, 1).weights())}};
          }};
}

inline std::vector<WeightsKind> weights_kinds() {
  using enum Format;
  const auto same = [](const auto& w) { return w; };
  const auto packed = [](const WeightsView& w) { return *pack(w); };
  const auto inner = [](const auto& w) { return *slice_cols(*slice_rows(w, 16, n), 256, 256); };
  return {blocks("InPlace", Q4_K, n, 512, same),
          blocks("Halves", F16, n, 200, same),
          blocks("Packed", Q6_K, n, 512, packed),
          blocks("Expanded", IQ2_XS, n, 256, [](const WeightsView& w) { return *pack(w, {true}); }),
          blocks("SlicedInPlace", Q8_0, n + 20, 768, inner),
          blocks("SlicedPacked", Q4_0, n + 16, 768,
                 [=](const WeightsView& w) { return inner(*pack(w)); }),
          blocks("Straddling", I2_S, n, 288, same),
          blocks("StraddlingPacked", I2_S, n, 448, packed),
          trits("Ternary", n, 300, 0.4, same),
          trits("SparseTernary", n, 512, 0.97, same),
          trits("SlicedTernary", n + 30, 600, 0.4, inner)};
}

struct MatrixKind {
  const char* name;
  std::int32_t type;  ///< As C numbers them.
  bool batched;
};

inline constexpr MatrixKind matrix_kinds[] = {{"floats", BITMILL_FLOAT32, false},
                                              {"halves", BITMILL_FLOAT16, false},
                                              {"bfloats", BITMILL_BFLOAT16, false},
                                              {"a batch of floats", BITMILL_FLOAT32, true},
                                              {"a batch of halves", BITMILL_FLOAT16, true}};

/// Values in one of those kinds, with gaps between the rows and the sequences.
class Stored {
 public:
  Stored(MatrixKind kind, const Matrix<>& values)
      : element_(static_cast<detail::Element>(kind.type)),
        layout_{values.rows, values.cols, values.cols + 3, kind.batched ? values.rows / 2 : 0,
                0,           kind.type},
        bytes_((values.rows + 2) * layout_.stride * sizeof(float)) {
    if (kind.batched) layout_.batch_stride = (layout_.seq + 1) * layout_.stride;
    for (std::size_t row = 0; row < values.rows; ++row)
      write_floats(element_, values.row(row).data, values.cols, at(row), size_of(element_));
  }

  /// Returns `use(view)`.
  template <class Use>
  Status visit(const Use& use) {
    const auto as = [&]<class T>(T) {
      T* const data = reinterpret_cast<T*>(bytes_.data());
      if (layout_.seq == 0)
        return use(MatrixView<T>{data, layout_.rows, layout_.cols, layout_.stride});
      return use(
          BatchView<T>{data, 2, layout_.seq, layout_.cols, layout_.stride, layout_.batch_stride});
    };
    return element_ == detail::Element::f32   ? as(float{})
           : element_ == detail::Element::f16 ? as(Half{})
                                              : as(Bfloat16{});
  }

  template <class Any>
  Any as() {
    std::optional<Any> any;
    visit([&](const auto& view) { return any.emplace(view), Status(); }).require();
    return *any;
  }

  bitmill_input c_input() { return {bytes_.data(), layout_, nullptr}; }
  bitmill_output c_output() { return {bytes_.data(), layout_}; }

  std::vector<float> values() {
    std::vector<float> all(layout_.rows * layout_.cols);
    for (std::size_t row = 0; row < layout_.rows; ++row)
      read_floats(element_, at(row), size_of(element_), layout_.cols, &all[row * layout_.cols]);
    return all;
  }

 private:
  std::byte* at(std::size_t row) {
    const std::size_t gaps = layout_.seq == 0 ? 0 : row / layout_.seq;
    return &bytes_[(row + gaps) * layout_.stride * size_of(element_)];
  }

  detail::Element element_;
  bitmill_layout layout_;
  std::vector<std::byte> bytes_;
};

/// Values that every kind holds exactly, with a few outliers.
inline Matrix<> exact_values(std::size_t rows, std::size_t cols) {
  Matrix x = random_matrix(rows, cols, 2);
  for (float& value : x.values) value = std::round(value * 16) / 16;
  for (std::size_t i = 0; i < x.values.size(); i += 151) x.values[i] = 384;
  return x;
}

}  // namespace bitmill::support::pairs_test
