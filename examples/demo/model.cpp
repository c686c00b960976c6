#include "model.hpp"

#include <bitmill/checkpoint.hpp>
#include <bitmill/gguf.hpp>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>

namespace demo {
namespace {

using namespace bitmill;

Result<std::vector<Matrix>> open_file(const std::string& path) {
  auto opened = GgufFile::open(path);
  if (!opened.ok()) return opened.status();
  const auto file = std::make_shared<GgufFile>(*std::move(opened));
  for (const std::string& warning : file->warnings()) std::printf("warning: %s\n", warning.c_str());
  std::vector<Matrix> matrices;
  for (const GgufTensor& tensor : file->tensors()) {
    const auto weights = [file, name = tensor.name](std::size_t expert) {
      return file->weights(name, expert);
    };
    if (tensor.rank >= 2)
      matrices.push_back(
          {std::string(tensor.name), tensor.rows, tensor.cols, tensor.experts, weights});
  }
  return matrices;
}

/// Holds one tensor at a time, so that a model may be larger than memory.
struct Folder {
  Checkpoint checkpoint;
  std::string_view held_name{};
  std::optional<LoadedWeights> held{};

  Result<WeightsView> weights(std::string_view name, std::size_t expert) {
    if (held && name == held_name) return held->expert(expert);
    const auto loaded = checkpoint.load(name);
    if (!loaded.ok()) return loaded.status();
    held_name = name;
    return held.emplace(*loaded).expert(expert);
  }
};

Result<std::vector<Matrix>> open_folder(const std::string& path) {
  auto opened = Checkpoint::open(path);
  if (!opened.ok()) return opened.status();
  const auto folder = std::make_shared<Folder>(Folder{*std::move(opened)});
  std::vector<Matrix> matrices;
  for (const CheckpointTensor& tensor : folder->checkpoint.tensors()) {
    const auto weights = [folder, name = tensor.name](std::size_t expert) {
      return folder->weights(name, expert);
    };
    if (tensor.quantized || tensor.shape.size() >= 2)
      matrices.push_back(
          {std::string(tensor.name), tensor.rows, tensor.cols, tensor.experts, weights});
  }
  return matrices;
}

}  // namespace

Result<std::vector<Matrix>> open_matrices(const std::string& path) {
  std::error_code ignored;  // opening it will say what is wrong
  return std::filesystem::is_directory(path, ignored) ? open_folder(path) : open_file(path);
}

}  // namespace demo
