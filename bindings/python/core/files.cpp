// GGUF files and Hugging Face folders, behind the same few methods.
#include <nanobind/stl/filesystem.h>

#include <bitmill/checkpoint.hpp>
#include <bitmill/gguf.hpp>
#include <memory>

#include "matrix.hpp"

namespace bitmill::python {
namespace {

template <class Reader>
struct File {
  std::shared_ptr<const Reader> reader;

  File(const std::filesystem::path& path, bool read_into_memory) {
    auto opened = Reader::open(path, {.read_into_memory = read_into_memory});
    if (!opened.ok()) throw Failure(opened.status(), true);
    reader = std::make_shared<Reader>(*std::move(opened));
  }
};

/// A file's strings may be any bytes.
nb::object text_of(std::string_view bytes) {
  return nb::bytes(bytes.data(), bytes.size()).attr("decode")("utf-8", "backslashreplace");
}

nb::object value_of(const GgufValue& value) {
  if (const auto text = value.as<std::string_view>(); text.ok()) return text_of(*text);
  if (const auto truth = value.as<bool>(); truth.ok()) return nb::bool_(*truth);
  if (const auto number = value.as<std::int64_t>(); number.ok()) return nb::int_(*number);
  if (const auto number = value.as<std::uint64_t>(); number.ok()) return nb::int_(*number);
  if (const auto number = value.as<double>(); number.ok()) return nb::float_(*number);
  nb::list all;
  for (const GgufValue element : must(value.as<GgufArray>())) all.append(value_of(element));
  return all;
}

/// Outermost first, as NumPy has it.
std::vector<std::size_t> shape_of(const GgufTensor& tensor) {
  return {tensor.shape.rend() - static_cast<std::ptrdiff_t>(tensor.rank), tensor.shape.rend()};
}

std::vector<std::size_t> shape_of(const CheckpointTensor& tensor) {
  if (!tensor.quantized) return {tensor.shape.begin(), tensor.shape.end()};
  return tensor.experts == 1 ? std::vector{tensor.rows, tensor.cols}
                             : std::vector{tensor.experts, tensor.rows, tensor.cols};
}

/// The weights, and how many experts they stack.
using Loaded = std::tuple<Matrix, std::size_t>;

Loaded load(const File<GgufFile>& file, std::string_view name, std::optional<std::size_t> expert) {
  const GgufFile& reader = *file.reader;
  const WeightsView w = must(expert ? reader.weights(name, *expert) : reader.stacked_weights(name));
  return {{w, file.reader}, expert ? 1 : reader.tensor(name)->experts};
}

Loaded load(const File<Checkpoint>& file, std::string_view name,
            std::optional<std::size_t> expert) {
  const auto loaded = std::make_shared<LoadedWeights>(must(file.reader->load(name)));
  return {{expert ? must(loaded->expert(*expert)) : loaded->view(), loaded},
          expert ? 1 : loaded->experts()};
}

template <class Reader>
nb::class_<File<Reader>> add_reader(nb::module_& module, const char* name) {
  using Own = File<Reader>;
  return nb::class_<Own>(module, name)
      .def(nb::init<const std::filesystem::path&, bool>(), WithoutGil())
      .def("load",
           static_cast<Loaded (*)(const Own&, std::string_view, std::optional<std::size_t>)>(load),
           WithoutGil())
      .def("release",
           [](const Own& file, std::string_view tensor) { file.reader->release(tensor); })
      .def("tensors", [](const Own& file) {
        nb::list all;
        for (const auto& tensor : file.reader->tensors())
          all.append(nb::make_tuple(text_of(tensor.name), shape_of(tensor), tensor.supported));
        return all;
      });
}

}  // namespace

void add_files(nb::module_& module) {
  add_reader<GgufFile>(module, "GgufFile")
      .def("warnings",
           [](const File<GgufFile>& file) {
             const auto all = file.reader->warnings();
             return std::vector(all.begin(), all.end());
           })
      .def("metadata", [](const File<GgufFile>& file) {
        nb::dict all;
        for (const GgufKeyValue& entry : file.reader->metadata())
          all[text_of(entry.key)] = value_of(entry.value);
        return all;
      });
  add_reader<Checkpoint>(module, "Checkpoint").def("config", [](const File<Checkpoint>& file) {
    return file.reader->config().dump();
  });
}

}  // namespace bitmill::python
