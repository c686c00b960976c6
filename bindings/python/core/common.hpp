// What every file of the module needs: failures as exceptions, and the library's names as strings.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bitmill/bitmill.hpp>
#include <bitmill/files/messages.hpp>
#include <exception>
#include <string_view>
#include <utility>

namespace bitmill::python {

namespace nb = nanobind;
using detail::invalid_argument;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// It may be thrown without the GIL. module.cpp turns it into one of Python's exceptions.
struct Failure : std::exception {
  explicit Failure(Status cause, bool of_file = false)
      : status(std::move(cause)), is_of_file(of_file) {}

  Status status;
  bool is_of_file;  ///< Whether what was not found is a file, and not a name.
};

inline void must(const Status& status) {
  if (!status.ok()) throw Failure(status);
}

template <class T>
T must(Result<T> result) {
  must(result.status());
  return *std::move(result);
}

inline Format format_named(std::string_view text) {
  for (const FormatInfo& info : formats()) {
    if (info.name == text) return info.format;
  }
  throw Failure(invalid_argument("there is no format ", detail::quote(text),
                                 "; bitmill.formats() lists them"));
}

inline MatmulOptions options_named(std::string_view activations) {
  for (auto kind = Activations{}; name(kind) != "unknown";
       kind = Activations{static_cast<int>(kind) + 1}) {
    if (name(kind) == activations) return {kind};
  }
  throw Failure(invalid_argument("there is no kind of activations ", detail::quote(activations)));
}

void add_matrix(nb::module_& module);
void add_products(nb::module_& module);
void add_threads(nb::module_& module);
void add_files(nb::module_& module);
void add_cuda(nb::module_& module);

}  // namespace bitmill::python
