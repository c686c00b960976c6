// The lines of the demo's report.
#pragma once

#include <algorithm>
#include <bitmill/files/messages.hpp>
#include <bitmill/formats/registry.hpp>
#include <iomanip>
#include <span>
#include <sstream>
#include <string>

#include "trial.hpp"

namespace demo {

class Table {
 public:
  explicit Table(std::span<const Matrix> tensors) {
    for (const Matrix& tensor : tensors)
      name_width_ = std::max(name_width_, printable(tensor.name.substr(0, widest_name)).size());
    name_width_ = std::min(name_width_, widest_name);
  }

  std::string heading() const {
    return padded("tensor") + cells("format", "N x K", "kernel", "error", "GOP/s");
  }

  std::string row(const Matrix& tensor, const bitmill::Result<Trial>& trial,
                  unsigned tokens) const {
    const std::string start = padded(printable(tensor.name));
    if (!trial.ok()) return start + "  skipped: " + trial.status().message();

    std::string shape = std::to_string(tensor.rows) + " x " + std::to_string(tensor.cols);
    if (tensor.experts > 1) shape.insert(0, std::to_string(tensor.experts) + " x ");
    const double operations =
        2.0 * tokens * static_cast<double>(tensor.experts * tensor.rows * tensor.cols);
    return start + cells(name(trial->format), shape, trial->kernel, trial->error,
                         1e-9 * operations / trial->seconds);
  }

 private:
  static constexpr std::size_t widest_name = 48;

  /// A name from a file may hold anything, terminal escapes included.
  static std::string printable(std::string_view name) {
    return bitmill::detail::escape(name, bitmill::detail::NonAscii::escape);
  }

  std::string padded(std::string name) const {
    name.resize(std::max(name.size(), name_width_), ' ');
    return name;
  }

  template <class Figure>
  static std::string cells(std::string_view format, std::string_view shape, std::string_view kernel,
                           Figure error, Figure speed) {
    std::ostringstream out;
    out << std::setprecision(1);
    out << "  " << std::left << std::setw(7) << format;
    out << "  " << std::right << std::setw(18) << shape;
    out << "  " << std::left << std::setw(30) << kernel;
    out << "  " << std::right << std::setw(7) << std::scientific << error;
    out << "  " << std::setw(7) << std::fixed << speed;
    return out.str();
  }

  std::size_t name_width_ = 6;
};

}  // namespace demo
