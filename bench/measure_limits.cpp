// Measures the figures of docs/limits.md, on Linux. It writes a sparse file, limits.gguf, here.
//
//   cmake --preset bench && cmake --build build/bench --target bitmill_measure_limits

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "bitmill/cpu/matmul.hpp"
#include "gguf/writer.hpp"
#include "support/address_space_cap.hpp"
#include "support/watched_heap.hpp"

namespace bitmill::test {
namespace {

const std::filesystem::path file = "limits.gguf";

std::string joined(const auto&... parts) { return detail::invalid_argument(parts...).message(); }

/// Prints the least processor time of seven calls, the bytes that one allocates, and its outcome.
template <class Call>
void report(const std::string& what, const Call& call) {
  double best = 1e9;
  std::size_t bytes = 0;
  Status status;
  for (int run = 0; run < 7; ++run) {
    const std::size_t before = support::heap::bytes_asked;
    const std::clock_t start = std::clock();
    status = call();
    best = std::min(best, 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    bytes = support::heap::bytes_asked - before;
  }
  std::printf("%-52s %9.3f ms %10zu bytes  %s\n", what.c_str(), best, bytes,
              status.message().c_str());
}

Status open_file() { return GgufFile::open(file).status(); }

void write_sparse(const std::string& start, std::size_t size) {
  std::ofstream(file, std::ios::binary) << start;
  std::filesystem::resize_file(file, size);
}

void open_model(std::size_t tensors, std::size_t keys, std::size_t words, std::size_t rows) {
  GgufWriter model;
  for (std::size_t i = 0; i < keys; ++i) model.key("key." + std::to_string(i), GgufType::u8, "x");
  const std::vector<std::string> vocabulary(words, encode_string("a token"));
  model.key("tokens", GgufType::array, encode_array(GgufType::string, vocabulary));
  const std::size_t bytes = rows * *row_bytes(Format::Q4_K, 4096);
  for (std::size_t i = 0; i < tensors; ++i) {
    const std::string name = "blk." + std::to_string(i) + ".weight";
    model.tensors.push_back({name, Format::Q4_K, {4096, rows}, "", i * bytes});
  }
  const std::string header = model.bytes();
  write_sparse(header, header.size() + tensors * bytes);
  report(joined("open ", tensors, " x ", rows, " rows, ", keys, " keys, ", words, " strings"),
         open_file);
}

void multiply(std::size_t m, std::size_t n, std::size_t k) {
  const std::vector<std::byte> w(n * *row_bytes(Format::Q4_K, k), std::byte{0x11});
  const std::vector<float> x(m * k, 1.0F);
  std::vector<float> y(m * n);
  report(joined("matmul ", m, " x ", n, " x ", k), [&] {
    auto context = Context::create();
    return matmul<Format::Q4_K>(*context, {x.data(), m, k}, {Format::Q4_K, w, n, k},
                                {y.data(), m, n});
  });
}

void below_the_limits() {
  open_model(1000, 50, 300'000, 4096);
  open_model(10'000, 500, 3'000'000, 4096);
  open_model(1000, 50, 300'000, 40'960);
  open_model(1000, 50, 0, 4096);
  open_model(10'000, 500, 0, 4096);
  multiply(32, 4096, 4096);
  multiply(320, 4096, 4096);
  multiply(32, 40'960, 4096);
  multiply(32, 4096, 40'960);
  for (const unsigned threads : {16U, 160U})
    report(std::to_string(threads) + " threads",
           [&] { return Context::create({threads}).status(); });
}

void past_the_limits() {
  constexpr std::size_t size = 200'000'000, words = size / 8 - 100;
  const std::string empty_words =
      encode_string("k") + encode(GgufType::array) + encode(GgufType::string) + encode(words);
  const std::string five_dimensions = encode_string("t") + encode(65U) + std::string(64, '\0');
  std::string nested = counts(0, 1, 0) + encode_string("k") + encode(GgufType::array);
  for (int depth = 0; depth < 1000; ++depth) nested += encode(GgufType::array) + encode(1UL);

  // One slow case: the fault lies behind the most keys, which differ only in their last bytes.
  {
    std::ofstream out(file, std::ios::binary);
    out << counts(1, 65536, 0);
    for (unsigned i = 0; i < 65536; ++i)
      out << encode_string(std::string(3000, 'k') + encode(i * 40503U)) << encode(GgufType::u8)
          << 'x';
    out << five_dimensions;
  }
  const support::AddressSpaceCap cap;
  report("refusal", open_file);
  for (const std::string& start : {counts(8'000'000, 0, 0), counts(0, 15'000'000, 0),
                                   counts(0, 1, 0) + encode(size / 2), nested}) {
    write_sparse(start, size);
    report("refusal", open_file);
  }
  // Another: it lies behind as many strings as the file can hold.
  const std::string start = counts(1, 1, 0) + empty_words;
  write_sparse(start, start.size() + 8 * words);
  std::ofstream(file, std::ios::binary | std::ios::app) << five_dimensions;
  report("refusal", open_file);

  for (const unsigned threads : {max_threads, max_threads + 1})
    report("refusal", [&] { return Context::create({threads}).status(); });
  auto context = Context::create();
  report("refusal", [&] {
    return matmul<Format::Q4_K>(*context, {}, {Format::Q4_K, {}, 1, 2 * max_cols}, {});
  });
}

}  // namespace
}  // namespace bitmill::test

int main() {
  bitmill::test::below_the_limits();
  bitmill::test::past_the_limits();
  std::filesystem::remove(bitmill::test::file);
}
