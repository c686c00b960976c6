// Opens any bytes as a model, and asks for all that it holds.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "bitmill/formats/weight_rows.hpp"
#include "bitmill/gguf.hpp"
#include "require.hpp"

namespace bitmill::fuzz {
namespace {

namespace gguf = detail::gguf;

/// The two shards of a model, in a folder that lasts as long as the process.
class Shards {
 public:
  Shards() { std::filesystem::create_directory(folder_); }
  ~Shards() { std::filesystem::remove_all(folder_); }

  std::filesystem::path write(std::size_t index, std::string_view bytes) const {
    auto path = folder_ / ("model" + gguf::shard_suffix(index, 2));
    std::filesystem::remove(path);
    if (!bytes.empty()) std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

 private:
  std::filesystem::path folder_ = "fuzzed-" + std::to_string(getpid());
};

bool lies_within(detail::Bytes part, detail::Bytes whole) {
  return part.empty() ||
         (part.data() >= whole.data() && part.data() + part.size() <= whole.data() + whole.size());
}

void walk(const GgufValue& value, detail::Bytes file) {
  const int kinds = value.as<bool>().ok() + value.as<double>().ok() +
                    (value.as<std::int64_t>().ok() || value.as<std::uint64_t>().ok()) +
                    value.as<std::string_view>().ok() + value.as<GgufArray>().ok();
  require(kinds == 1, "a value is of one kind");
  if (value.type() == GgufType::string) {
    const std::string_view text = *value.as<std::string_view>();
    require(lies_within(std::as_bytes(std::span(text)), file), "a string lies in the file");
  } else if (value.type() == GgufType::array) {
    const GgufArray array = *value.as<GgufArray>();
    std::size_t walked = 0;
    for (const GgufValue element : array) {
      require(element.type() == array.element_type(), "an array is of one type");
      if (++walked <= 4) walk(element, file);
    }
    require(walked == array.size(), "an array has its stated length");
  }
}

/// ASan cannot see a read just past a mapped file, so the header is first read from the heap.
bool has_sound_header(detail::Bytes file) {
  auto header = gguf::read_header(file);
  check_message(header.status());
  if (!header.ok()) return false;
  for (const GgufKeyValue& entry : header->metadata.entries()) walk(entry.value, file);
  if (gguf::place_tensors(*header, file, gguf::default_alignment).ok()) {
    for (const gguf::TensorEntry& tensor : header->tensors)
      require(lies_within(tensor.room, file), "a tensor lies in the file");
  }
  return true;
}

void check_weights(const Result<WeightsView>& w, const GgufTensor& tensor) {
  check_message(w.status());
  if (!w.ok()) return;
  require(tensor.supported, "only a supported tensor has weights");
  require(lies_within(w->bytes, tensor.bytes), "weights lie in their tensor");
  const Status usable = detail::checked_stack_rows(*w).status();
  require(usable.ok(), "matmul takes the weights that a file gives", usable.message());
}

void walk(const GgufFile& model) {
  for (const GgufKeyValue& entry : model.metadata()) {
    const Status status = model.get<std::int8_t>(entry.key).status();
    check_message(status);
    require(status.code() != StatusCode::not_found, "a listed key is found");
  }
  for (const GgufTensor& tensor : model.tensors()) {
    require(model.tensor(tensor.name).ok(), "a listed tensor is found");
    check_weights(model.weights(tensor.name), tensor);
    check_weights(model.weights(tensor.name, tensor.experts - 1), tensor);
    check_weights(model.stacked_weights(tensor.name), tensor);
    require(!model.weights(tensor.name, tensor.experts).ok(), "the experts end");
  }
}

/// A second magic starts the second shard.
void open_and_walk(detail::Bytes input) {
  if (!has_sound_header(input)) return;
  static const Shards shards;
  const std::string_view text = detail::as_text(input);
  const std::size_t cut = std::min(text.find("GGUF", 1), text.size());
  shards.write(1, text.substr(cut));
  const auto path = shards.write(0, text.substr(0, cut));
  // The second way reads the files into the heap and writes to them there.
  for (const I2sOrder order : {I2sOrder::x86, I2sOrder::arm}) {
    const auto model = GgufFile::open(path, {.i2_s_order = order});
    check_message(model.status());
    if (model.ok()) walk(*model);
  }
}

}  // namespace
}  // namespace bitmill::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  bitmill::fuzz::open_and_walk(std::as_bytes(std::span(data, size)));
  return 0;
}
