// The functions of bitmill.h for GGUF files, in its order.

#include <bitmill.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "arguments.hpp"
#include "handles.hpp"

using namespace bitmill;
using namespace bitmill::detail::c;
using bitmill::detail::invalid_argument;

namespace {

bitmill_string for_c(std::string_view text) { return string_of(text); }
std::int32_t for_c(bool truth) { return truth ? 1 : 0; }
std::int64_t for_c(std::int64_t number) { return number; }
double for_c(double number) { return number; }

template <class T, class Out>
bitmill_status give_metadata(const bitmill_gguf* file, const char* key, Out* value) {
  BITMILL_REQUIRE(file);
  BITMILL_REQUIRE(key);
  BITMILL_REQUIRE(value);
  const auto found = file->value().get<T>(key);
  if (found.ok()) *value = for_c(*found);
  return report(found.status());
}

template <class T, class Out>
bitmill_status give_array(const bitmill_gguf* file, const char* key, Out* values,
                          std::size_t count) {
  BITMILL_REQUIRE(file);
  BITMILL_REQUIRE(key);
  if (count != 0) BITMILL_REQUIRE(values);
  const auto array = file->value().get<GgufArray>(key);
  if (!array.ok()) return report(array.status());
  if (array->size() != count)
    return report(invalid_argument("\"", key, "\" has ", array->size(), " values, not ", count));

  std::size_t index = 0;  // all must convert before any is written
  for (const GgufValue value : *array) {
    if (const auto converted = value.as<T>(); !converted.ok())
      return report(
          invalid_argument("value ", index, " of \"", key, "\": ", converted.status().message()));
    ++index;
  }
  for (const GgufValue value : *array) *values++ = for_c(*value.as<T>());
  return BITMILL_OK;
}

}  // namespace

bitmill_status bitmill_gguf_open(const char* path, bitmill_gguf** file) {
  return bitmill_gguf_open_with(path, nullptr, file);
}

bitmill_status bitmill_gguf_open_with(const char* path, const bitmill_gguf_options* options,
                                      bitmill_gguf** file) {
  BITMILL_REQUIRE(path);
  BITMILL_REQUIRE(file);
  const auto how = options_of(options ? *options : bitmill_gguf_options{});
  if (!how.ok()) return report(how.status());
  auto opened = GgufFile::open(path_of(path), *how);
  if (!opened.ok()) return report(opened.status());
  auto shared = detail::Shared<std::optional<GgufFile>>::create();
  if (shared.ok()) (*shared)->emplace(std::move(*opened));
  return give_handle(std::move(shared), *file);
}

void bitmill_gguf_close(bitmill_gguf* file) { delete file; }

bitmill_status bitmill_gguf_weights(const bitmill_gguf* file, const char* name, std::size_t expert,
                                    bitmill_weights** weights) {
  BITMILL_REQUIRE(file);
  BITMILL_REQUIRE(name);
  BITMILL_REQUIRE(weights);
  return give_handle(expert == BITMILL_ALL_EXPERTS ? file->value().stacked_weights(name)
                                                   : file->value().weights(name, expert),
                     *weights, file->shared.owner());
}

bitmill_status bitmill_gguf_tensor(const bitmill_gguf* file, std::size_t index,
                                   bitmill_tensor* tensor) {
  BITMILL_REQUIRE(file);
  BITMILL_REQUIRE(tensor);
  const auto all = file->value().tensors();
  if (index >= all.size()) return past_the_end("tensor", index, all.size());
  const GgufTensor& found = all[index];
  *tensor = {.name = string_of(found.name),
             .format = static_cast<std::uint32_t>(found.format),
             .supported = found.supported,
             .rows = found.rows,
             .cols = found.cols,
             .experts = found.experts,
             .reserved = {}};
  return BITMILL_OK;
}

bitmill_status bitmill_gguf_warning(const bitmill_gguf* file, std::size_t index,
                                    bitmill_string* warning) {
  BITMILL_REQUIRE(file);
  BITMILL_REQUIRE(warning);
  const auto all = file->value().warnings();
  if (index >= all.size()) return past_the_end("warning", index, all.size());
  *warning = string_of(all[index]);
  return BITMILL_OK;
}

bitmill_status bitmill_gguf_integer(const bitmill_gguf* file, const char* key,
                                    std::int64_t* value) {
  return give_metadata<std::int64_t>(file, key, value);
}

bitmill_status bitmill_gguf_boolean(const bitmill_gguf* file, const char* key,
                                    std::int32_t* value) {
  return give_metadata<bool>(file, key, value);
}

bitmill_status bitmill_gguf_real(const bitmill_gguf* file, const char* key, double* value) {
  return give_metadata<double>(file, key, value);
}

bitmill_status bitmill_gguf_string(const bitmill_gguf* file, const char* key,
                                   bitmill_string* value) {
  return give_metadata<std::string_view>(file, key, value);
}

bitmill_status bitmill_gguf_array_length(const bitmill_gguf* file, const char* key,
                                         std::size_t* length) {
  BITMILL_REQUIRE(file);
  BITMILL_REQUIRE(key);
  BITMILL_REQUIRE(length);
  const auto array = file->value().get<GgufArray>(key);
  if (array.ok()) *length = array->size();
  return report(array.status());
}

bitmill_status bitmill_gguf_integers(const bitmill_gguf* file, const char* key,
                                     std::int64_t* values, std::size_t count) {
  return give_array<std::int64_t>(file, key, values, count);
}

bitmill_status bitmill_gguf_booleans(const bitmill_gguf* file, const char* key,
                                     std::int32_t* values, std::size_t count) {
  return give_array<bool>(file, key, values, count);
}

bitmill_status bitmill_gguf_reals(const bitmill_gguf* file, const char* key, double* values,
                                  std::size_t count) {
  return give_array<double>(file, key, values, count);
}

bitmill_status bitmill_gguf_strings(const bitmill_gguf* file, const char* key,
                                    bitmill_string* values, std::size_t count) {
  return give_array<std::string_view>(file, key, values, count);
}
