// The example in examples/chat, against the logits of transformers. tools/make_logits.py writes
// them, and says how to run these tests on a real model.

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "session.hpp"
#include "support/test_helpers.hpp"

namespace chat {
namespace {

using bitmill::Format;

template <class T>
std::vector<T> read_all(const std::filesystem::path& path) {
  std::vector<T> values(std::filesystem::file_size(path) / sizeof(T));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()),
            static_cast<std::streamsize>(values.size() * sizeof(T)));
  return values;
}

class Chat : public testing::Test {
 protected:
  static std::string stem() {
    const char* const other = std::getenv("BITMILL_CHAT_MODEL");
    return other ? other : BITMILL_TEST_DATA "/tiny_llama";
  }

  std::vector<float> logits(const Model& of, Format cache, std::size_t batch) {
    Session session(context, of, cache);
    std::vector<float> all;
    for (std::size_t at = 0; at < tokens.size(); at += batch) {
      const std::size_t count = std::min(batch, tokens.size() - at);
      const Matrix some = session.feed(std::span(tokens).subspan(at, count), count);
      all.insert(all.end(), some.values.begin(), some.values.end());
    }
    return all;
  }

  double error_with(Format cache) {
    const auto expected = read_all<float>(stem() + ".logits");
    const auto actual = logits(model, cache, tokens.size());
    double error = 0, size = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      error += std::pow(actual.at(i) - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    RecordProperty(std::string(name(cache)), testing::PrintToString(std::sqrt(error / size)));
    return std::sqrt(error / size);
  }

  bitmill::Context context = bitmill::Context::create({.threads = 2}).value();
  Model model = load_gguf(context, stem() + ".gguf");
  std::vector<std::int32_t> tokens = read_all<std::int32_t>(stem() + ".tokens");
};

TEST_F(Chat, GivesTheLogitsOfTransformers) {
  EXPECT_LT(error_with(Format::F32), 1e-5);
  EXPECT_LT(error_with(Format::F16), 2e-3);
}

TEST_F(Chat, GivesThemFromAFolderToo) {
  if (!std::filesystem::is_directory(stem())) GTEST_SKIP() << "there is no folder " << stem();
  model = load_folder(context, stem());
  EXPECT_LT(error_with(Format::F32), 1e-5);
}

TEST_F(Chat, GivesTheSameBitsWholeInEightsAndTokenByToken) {
  Model quantized = model;
  for (Layer& layer : quantized.layers) {
    for (bitmill::PackedWeights* w : {&layer.q, &layer.v, &layer.out, &layer.gate, &layer.down}) {
      std::vector<std::int32_t> rows(w->rows());
      std::iota(rows.begin(), rows.end(), 0);
      Matrix floats{w->rows(), w->cols()};
      std::vector<std::byte> bytes(w->rows() * must(row_bytes(Format::Q4_0, w->cols())));
      must(gather_rows(*w, rows, floats.view()));
      must(quantize(floats.view(), Format::Q4_0, bytes));
      *w = must(bitmill::pack({Format::Q4_0, bytes, floats.rows, floats.cols}));
    }
  }
  for (const auto& [of, cache] : {std::pair{&model, Format::F16}, {&quantized, Format::Q8_0}}) {
    const auto whole = logits(*of, cache, tokens.size());
    for (const std::size_t batch : {8U, 1U}) {
      const auto cut = logits(*of, cache, batch);
      EXPECT_EQ(std::memcmp(cut.data(), whole.data(), whole.size() * sizeof(float)), 0) << batch;
    }
  }
}

TEST_F(Chat, ForgetsWhatItIsToldTo) {
  const std::span<const std::int32_t> all = tokens;
  Session session(context, model);
  const Matrix expected = session.feed(all.first(20));
  session.feed(all.last(9));
  session.rewind(12);
  EXPECT_EQ(session.feed(all.subspan(12, 8)).values, expected.values);
}

}  // namespace
}  // namespace chat
