// Opens any bytes as a folder, and asks for all that it holds. They are config.json, a zero, the
// header of model.safetensors, a zero, and its data, so that a header may change its length.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "bitmill/checkpoint.hpp"
#include "bitmill/formats/weight_rows.hpp"
#include "require.hpp"

namespace bitmill::fuzz {
namespace {

struct Folder {
  Folder() { std::filesystem::create_directory(path); }
  ~Folder() { std::filesystem::remove_all(path); }

  std::filesystem::path path = "fuzzed-" + std::to_string(getpid());
};

std::string_view next_piece(std::string_view& input) {
  const std::string_view piece = input.substr(0, input.find('\0'));
  input.remove_prefix(std::min(piece.size() + 1, input.size()));
  return piece;
}

void open_and_walk(std::string_view input) {
  static const Folder folder;
  std::ofstream(folder.path / "config.json") << next_piece(input);
  const std::string_view header = next_piece(input);
  const std::uint64_t length = header.size();
  std::ofstream(folder.path / "model.safetensors")
      << detail::as_text(std::as_bytes(std::span(&length, 1))) << header << input;

  // ASan cannot see a read just past a mapped file.
  const auto checkpoint = Checkpoint::open(folder.path, {.read_into_memory = true});
  check_message(checkpoint.status());
  if (!checkpoint.ok()) return;
  for (const CheckpointTensor& tensor : checkpoint->tensors()) {
    const auto w = checkpoint->stacked_weights(tensor.name);
    check_message(w.status());
    if (!w.ok()) continue;
    require(tensor.supported, "only a supported tensor has weights");
    require(w->rows == tensor.experts * tensor.rows && w->cols == tensor.cols,
            "weights have the listed shape");
    const Status usable = detail::checked_stack_rows(*w).status();
    require(usable.ok(), "matmul takes the weights that a checkpoint gives", usable.message());
    require(!checkpoint->weights(tensor.name, tensor.experts).ok(), "the experts end");
  }
}

}  // namespace
}  // namespace bitmill::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  bitmill::fuzz::open_and_walk({reinterpret_cast<const char*>(data), size});
  return 0;
}
