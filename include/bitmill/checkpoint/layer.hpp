// A quantized layer in terms that are no maker's. Each file in kinds/ describes its layers so, and
// conversion.hpp moves any such layer into blocks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bitmill/checkpoint/folder.hpp"
#include "bitmill/checkpoint/streams.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/core/views.hpp"

namespace bitmill::detail::checkpoint {

/// What a code stands for. `trits` are integers with a zero of 1, and no scales.
enum class Values { integers, trits, e4m3, nf4, mxfp4, nvfp4 };

///     weight = factor * (scale * (value - zero) + bias)
///
/// Rows count on from one expert to the next, and a group is some columns of one row.
struct Layer {
  template <class T>
  using ByGroup = std::function<T(std::size_t row, std::size_t group)>;

  Values values = Values::integers;
  std::size_t experts = 1;
  std::size_t rows = 0;  ///< Of one expert.
  std::size_t cols = 0;
  std::size_t bits = 0;
  std::size_t group = 0;  ///< The last one may be shorter.

  /// Writes a byte for each code of some rows, which start at a multiple of 8.
  std::function<void(Range rows, std::uint8_t* to)> codes{};
  ByGroup<float> scale{};
  ByGroup<int> zero{};    ///< May be empty.
  ByGroup<float> bias{};  ///< May be empty, and is if there is a zero.
  float factor = 1;

  const Tensor* group_of_column = nullptr;  ///< I32, if the groups are scattered.
  Bytes scale_bytes{};  ///< Of `mxfp4` and `nvfp4`, which blocks take as they are.
  Bytes in_place{};     ///< The codes, if they are E4M3 and `factor` is all their scale.
  std::function<Status()> check{};  ///< May be empty. It reads more than open() should.

  std::size_t all_rows() const { return experts * rows; }
  std::size_t groups() const { return ceil_div(cols, group); }
};

template <class... Parts>
Status unsupported(const Parts&... parts) {
  return error(StatusCode::unsupported, parts...);
}

using Types = std::initializer_list<std::string_view>;

inline bool is_among(std::string_view name, Types names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

/// The tensors whose names start with a layer's. It keeps the first failure, and until that has
/// been asked for, a tensor that it returns may be an empty one.
class Parts {
 public:
  Parts(const Folder& folder, std::string prefix) : folder_(folder), prefix_(std::move(prefix)) {}

  const std::string& prefix() const { return prefix_; }
  const std::vector<const Tensor*>& taken() const { return taken_; }
  const Status& status() const { return status_; }
  bool ok() const { return status_.ok(); }

  bool has(std::string_view suffix) const {
    return folder_.tensors.contains(prefix_ + std::string(suffix));
  }

  /// With no types listed, it may have any.
  const Tensor& take(std::string_view suffix, Types types = {}) {
    const std::string name = prefix_ + std::string(suffix);
    const auto found = folder_.tensors.find(name);
    if (found == folder_.tensors.end()) {
      fail(invalid_file("there is no tensor ", quote(name)));
      return nothing_;
    }
    const Tensor& tensor = *taken_.emplace_back(&found->second);
    if (types.size() != 0 && !is_among(tensor.type, types))
      fail(unsupported(tensor.described(), ", but its type should be ", *types.begin()));
    if (tensor.count() == 0) fail(invalid_file(tensor.described(), ", which is empty"));
    return tensor;
  }

  const Tensor& take_floats(std::string_view suffix) {
    return take(suffix, {"F32", "F16", "BF16"});
  }

  /// Of a tensor that must hold just one.
  float take_number(std::string_view suffix) {
    const Tensor& tensor = take_floats(suffix);
    expect(tensor, 1, 1, 1);
    return ok() ? Numbers(tensor)[0] : 1;
  }

  void expect(const Tensor& tensor, std::size_t experts, std::size_t rows, std::size_t cols) {
    if (tensor.experts() == experts && tensor.rows() == rows && tensor.cols() == cols) return;
    fail(invalid_file(tensor.described(), ", but should be ",
                      experts == 1 ? "" : std::to_string(experts) + " x ", rows, " x ", cols));
  }

  void refuse_with(std::string_view suffix) {
    if (has(suffix))
      fail(unsupported("it has ", take(suffix).name.substr(prefix_.size()),
                       ", which bitmill does not apply"));
  }

  void fail(const Status& failure) {
    if (ok()) status_ = failure;
  }

  Result<Layer> finish(Layer layer) const {
    return ok() ? Result<Layer>(std::move(layer)) : status_;
  }

 private:
  const Folder& folder_;
  std::string prefix_;
  std::vector<const Tensor*> taken_;
  Status status_;
  Tensor nothing_;
};

/// How the layers of one checkpoint are found and described.
struct Kind {
  struct Form {
    std::string_view marker;  ///< The end of the name of a tensor that each such layer has.
    std::string_view suffix;  ///< What ends the layer's name in its place.
    std::function<Result<Layer>(Parts&)> describe;
  };
  std::vector<Form> forms;
};

inline Status unknown_setting(std::string_view key, Json value) {
  return unsupported("bitmill does not read checkpoints whose ", key, " is ", value.shown());
}

/// Settings that differ by layer name them with patterns. Those are not matched: of all the
/// settings that the config has, a layer takes the ones that its tensors fit.
template <class Setting, class Fits>
Result<Setting> fitting(const std::vector<Setting>& settings, const Tensor& codes,
                        const Tensor& scales, const Fits& fits) {
  const Setting* found = nullptr;
  for (const Setting& setting : settings) {
    const Setting* const candidate = fits(setting) ? &setting : found;
    if (found != nullptr && !(*candidate == *found))
      return invalid_file("several of the config's settings fit, so it is ambiguous: ",
                          scales.described());
    found = candidate;
  }
  if (found != nullptr) return *found;
  return invalid_file(
      "the config is at odds with the tensors: none of its bits and groups fit, where ",
      codes.described(), " and ", scales.described());
}

/// A config may hold so many, so that trying them on every layer stays quick.
inline constexpr std::size_t max_settings = 256;

template <class Setting>
Status add_setting(std::vector<Setting>& settings, const Setting& setting) {
  if (std::find(settings.begin(), settings.end(), setting) == settings.end())
    settings.push_back(setting);
  return settings.size() > max_settings
             ? over_limit("the number of different settings", settings.size(), max_settings)
             : Status();
}

/// A layer whose codes are a stream along each row of a tensor. Its scales are still to be set.
inline Layer along_rows(Values values, const Tensor& tensor, std::size_t bits, std::size_t cols,
                        bool padded = false) {
  const std::size_t pitch = tensor.bytes.size() / (tensor.experts() * tensor.rows());
  const auto codes = [=, data = tensor.bytes.data()](Range rows, std::uint8_t* to) {
    for (std::size_t row = rows.begin; row < rows.end; ++row, to += cols)
      Stream{data + row * pitch, bits, 4, padded}.unpack(cols, to);
  };
  return {values, tensor.experts(), tensor.rows(), cols, bits, cols, codes};
}

/// The weights that share a scale. A size of 0 is all that an expert has.
struct Cell {
  std::size_t rows = 0;
  std::size_t cols = 0;

  bool operator==(const Cell&) const = default;

  std::size_t down(const Layer& layer) const { return rows == 0 ? 1 : ceil_div(layer.rows, rows); }
  std::size_t across(const Layer& layer) const {
    return cols == 0 ? 1 : ceil_div(layer.cols, cols);
  }

  /// One scale for each row, or each expert, may also be a vector.
  bool fits(const Layer& layer, const Tensor& scales) const {
    return scales.count() == layer.experts * down(layer) * across(layer) &&
           (across(layer) == 1 ? scales.cols() == 1 || scales.shape.size() == 1
                               : scales.cols() == across(layer));
  }

  /// Gives the layer its group, and returns where each group's scale lies.
  auto divide(Layer& layer) const {
    layer.group = cols == 0 ? layer.cols : (std::min)(cols, layer.cols);
    return [each = layer.rows, height = rows == 0 ? layer.rows : rows, down = down(layer),
            across = across(layer)](std::size_t row, std::size_t group) {
      return (height == 1 ? row : row / each * down + row % each / height) * across + group;
    };
  }
};

inline void set_scales(Parts& parts, Layer& layer, const Tensor& scales, Cell cell) {
  if (!cell.fits(layer, scales)) {
    parts.fail(invalid_file("the config is at odds with the tensors: ", scales.described(),
                            ", but weights of ", layer.rows, " x ", layer.cols, " need ",
                            cell.down(layer), " x ", cell.across(layer), " scales"));
  }
  layer.scale = [at = cell.divide(layer), numbers = Numbers(scales)](
                    std::size_t row, std::size_t group) { return numbers[at(row, group)]; };
  layer.scale_bytes = scales.bytes;
}

}  // namespace bitmill::detail::checkpoint
