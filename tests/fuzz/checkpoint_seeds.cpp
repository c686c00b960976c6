// Writes the checkpoints in one folder into another, as checkpoint_fuzzer.cpp takes them.

#include <cstdint>
#include <filesystem>
#include <fstream>

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that fails the test
  if (argc != 3) return 2;
  const std::filesystem::path corpus = argv[2];
  std::filesystem::create_directories(corpus);
  for (const auto& folder : std::filesystem::directory_iterator(argv[1])) {
    std::ifstream file(folder.path() / "model.safetensors");
    std::uint64_t length = 0;
    file.read(reinterpret_cast<char*>(&length), sizeof length);
    std::ofstream seed(corpus / folder.path().filename());
    seed << std::ifstream(folder.path() / "config.json").rdbuf() << '\0';
    for (; length != 0; --length) seed.put(static_cast<char>(file.get()));
    if (!(seed << '\0' << file.rdbuf())) return 1;
  }
}
