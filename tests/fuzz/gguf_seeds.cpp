// Writes small sound models, for gguf_fuzzer to start from, into the folder that it is given.

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "gguf/writer.hpp"

namespace bitmill::test {
namespace {

GgufWriter every_kind_of_value() {
  const std::string words = encode_array(GgufType::string, {encode_string("a"), encode_string("")});
  return GgufWriter()
      .key("text", GgufType::string, encode_string("seed"))
      .key("prism.hadamard.on", GgufType::boolean, "\1")
      .key("float", GgufType::f32, encode(0.5F))
      .key("integer", GgufType::i64, encode(std::int64_t{-1}))
      .key("nested", GgufType::array, encode_array(GgufType::array, {words, words}))
      .key("numbers", GgufType::array, encode_array(GgufType::i32, {encode(1), encode(2)}));
}

std::vector<std::string> seeds() {
  return {
      every_kind_of_value().bytes(),
      GgufWriter().tensor("a", Format::Q4_0, {32, 2}, 36).tensor("b", Format{200}, {8}, 8).bytes(),
      GgufWriter().align(8).tensor("a", Format::F16, {2, 1, 2, 2}, 16).bytes(),
      GgufWriter().tensor("a", Format::F32, {2, 1, 1, 2, 2}, 32).bytes() + "trailing",
      GgufWriter().tensor("a", Format::I2_S, {64, 2, 2}, 96).bytes(),
      GgufWriter()
          .key("prism.hadamard.version", GgufType::u32, encode(2U))
          .key("prism.hadamard.weight_names", GgufType::array,
               encode_array(GgufType::string, {encode_string("a")}))
          .tensor("a", Format::F32, {4, 2}, 32)
          .bytes(),
      GgufWriter().tensor("a", Format::Q2_0, {128, 2}, 68).bytes(),
      GgufWriter()
          .tensor("a.weight", Format::NVFP4, {64, 1, 2}, 72)
          .tensor("a.scale", Format::F32, {2}, 8)
          .bytes(),
      GgufWriter().tensor("a", Format::NVFP4, {64, 0, 2}, 0).bytes(),
      GgufWriter().align(64).split(0, 2, 2).tensor("a", Format::F32, {4}, 16).bytes() +
          GgufWriter().split(1, 2, 2).tensor("b", Format::Q8_0, {32}, 34).bytes(),
  };
}

}  // namespace
}  // namespace bitmill::test

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  int count = 0;
  for (const std::string& seed : bitmill::test::seeds()) {
    std::ofstream out(folder / ("seed" + std::to_string(++count)), std::ios::binary);
    if (!(out << seed).flush()) return 1;
  }
}
