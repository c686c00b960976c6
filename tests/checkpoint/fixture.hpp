// The makers' checkpoints in tests/data, and copies of them that a test has changed.
#pragma once

#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <vector>

#include "bitmill/checkpoint.hpp"
#include "bitmill/formats/dequantize.hpp"
#include "gguf/fixture.hpp"

namespace bitmill::test {

using nlohmann::json;

inline std::filesystem::path case_folder(const std::string& name) {
  return std::filesystem::path(BITMILL_TEST_DATA) / "checkpoints" / name;
}

inline std::string contents(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

template <class T>
std::vector<T> elements(std::string_view bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

inline std::vector<float> makers_values(const std::string& name) {
  return elements<float>(contents(case_folder(name) / "expected.values"));
}

inline std::vector<float> values_of(const WeightsView& w) {
  std::vector<float> values(w.rows * w.cols);
  EXPECT_TRUE(support::succeeded(dequantize(w, {values.data(), w.rows, w.cols})));
  return values;
}

struct StoredTensor {
  std::string type;
  std::vector<std::size_t> shape;
  std::string data;
};

using Tensors = std::map<std::string, StoredTensor>;

inline std::string with_header(const std::string& header, const std::string& data) {
  return encode(std::uint64_t{header.size()}) + header + data;
}

/// Like MLX, it aligns nothing.
inline std::string safetensors(const Tensors& tensors) {
  json header = {{"__metadata__", nullptr}};
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", tensor.type},
                    {"shape", tensor.shape},
                    {"data_offsets", {data.size(), data.size() + tensor.data.size()}}};
    data += tensor.data;
  }
  const std::string text = header.dump();
  return with_header(text + (text.size() % 2 == 0 ? " " : ""), data);
}

struct Model {
  json config = json::object();
  Tensors tensors;

  Model() = default;
  explicit Model(const std::string& name)
      : config(json::parse(contents(case_folder(name) / "config.json"))) {
    const std::string file = contents(case_folder(name) / "model.safetensors");
    const auto listed = detail::checkpoint::read_tensors(std::as_bytes(std::span(file)));
    for (const auto& tensor : *listed)
      tensors[tensor.name] = {std::string(tensor.type), tensor.shape,
                              std::string(text(tensor.bytes))};
  }

  json& settings() {
    return config[config.contains("quantization") ? "quantization" : "quantization_config"];
  }

  /// Adds the tensors of another model's layer, under a new name.
  void add(const std::string& layer, const Model& other) {
    for (const auto& [name, tensor] : other.tensors)
      tensors[layer + name.substr(std::strlen("layer"))] = tensor;
  }
};

class CheckpointTest : public GgufTest {
 protected:
  using Files = std::map<std::string, std::string>;

  /// Each call writes a new folder, since an earlier one may still be mapped.
  std::filesystem::path folder_of(const Files& files) {
    const std::filesystem::path name = std::to_string(++folders_);
    std::filesystem::create_directory(directory() / name);
    for (const auto& [file, bytes] : files) write(name / file, bytes);
    return directory() / name;
  }

  Result<Checkpoint> open_files(const Files& files) { return Checkpoint::open(folder_of(files)); }

  Result<Checkpoint> open_model(const Model& model) {
    return open_files(
        {{"config.json", model.config.dump()}, {"model.safetensors", safetensors(model.tensors)}});
  }

  /// The first failure, of opening or of loading.
  Result<LoadedWeights> load(const Model& model, const std::string& name = "layer.weight") {
    const auto checkpoint = open_model(model);
    return checkpoint.ok() ? checkpoint->load(name) : checkpoint.status();
  }

  static testing::AssertionResult gives(const Result<LoadedWeights>& loaded,
                                        const std::vector<float>& expected) {
    if (!loaded.ok()) return succeeds(loaded);
    return values_of(loaded->view()) == expected
               ? testing::AssertionSuccess()
               : testing::AssertionFailure() << "the values differ";
  }

 private:
  int folders_ = 0;
};

}  // namespace bitmill::test
