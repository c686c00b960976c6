// bitmill._core, which only the package around it calls. _core.pyi lists what it has.
#include <bitmill/version.hpp>

#include "common.hpp"

namespace bitmill::python {
namespace {

PyObject* exception_for(const Failure& failure) {
  switch (failure.status.code()) {
    case StatusCode::invalid_argument:
    case StatusCode::invalid_file: return PyExc_ValueError;
    case StatusCode::unsupported: return PyExc_NotImplementedError;
    case StatusCode::not_found:
      return failure.is_of_file ? PyExc_FileNotFoundError : PyExc_KeyError;
    case StatusCode::io_error: return PyExc_OSError;
    case StatusCode::resource_exhausted: return PyExc_MemoryError;
    default: return PyExc_RuntimeError;
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    PyErr_Format(exception_for(failure), "%s", failure.status.message().c_str());
  }
}

}  // namespace
}  // namespace bitmill::python

NB_MODULE(_core, module) {  // NOLINT: nanobind's macro
  using namespace bitmill::python;
  nb::register_exception_translator(translate);
  nb::set_leak_warnings(false);  // PyTorch keeps modules, and so their weights, past the end
  module.attr("version") =
      nb::make_tuple(BITMILL_VERSION_MAJOR, BITMILL_VERSION_MINOR, BITMILL_VERSION_PATCH);
  add_matrix(module);
  add_products(module);
  add_threads(module);
  add_files(module);
#ifdef BITMILL_PYTHON_CUDA
  add_cuda(module);
#endif
}
