// Compares quantize with ggml's quantizers, by error and by time on one thread, and checks that
// ggml decodes its bytes to the same values. docs/quantizing.md says how to build and run it.
#include <ggml.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>
#include <string>
#include <vector>

#include "bitmill/formats/dequantize.hpp"
#include "bitmill/formats/quantize.hpp"
#include "bitmill/gguf.hpp"

namespace {

using namespace bitmill;

struct Sample {
  std::vector<float> weights;
  std::vector<float> importance;  ///< One for each column.
};

void require(const Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "error: %s\n", status.message().c_str());
  std::exit(1);
}

template <class T>
T value_of(Result<T> result) {
  require(result.status());
  return *std::move(result);
}

std::vector<Sample> drawn(auto distribution) {
  std::mt19937 random(1);
  std::lognormal_distribution<float> lognormal;
  Sample sample{std::vector<float>(256 * 4096), std::vector<float>(4096)};
  for (float& weight : sample.weights) weight = 0.02F * distribution(random);
  for (float& value : sample.importance) value = lognormal(random);
  return {sample};
}

std::vector<float> first_rows(WeightsView w, std::size_t rows) {
  w.rows = rows;
  std::vector<float> values(rows * w.cols);
  require(dequantize(w, {values.data(), rows, w.cols}));
  return values;
}

/// Sixteen rows of each matrix that the importance file covers.
std::vector<Sample> sampled(const GgufFile& model, const GgufFile& imatrix) {
  std::vector<Sample> samples;
  for (const GgufTensor& tensor : model.tensors()) {
    const auto importance = imatrix.weights(std::string(tensor.name) + ".in_sum2");
    if (!importance.ok() || importance->cols != tensor.cols || tensor.cols % 256 != 0) continue;
    samples.push_back(
        {first_rows(value_of(model.weights(tensor.name)), 16), first_rows(*importance, 1)});
  }
  if (samples.empty()) require({StatusCode::not_found, "the importance fits no tensor"});
  return samples;
}

struct Score {
  double error = 0;
  double seconds = 0;
  double weights = 0;
};

Score score(const std::vector<Sample>& samples, Format format, bool weighted, bool ours) {
  const auto type = static_cast<ggml_type>(format);
  Score total;
  for (const auto& [weights, importance] : samples) {
    const std::size_t cols = importance.size(), rows = weights.size() / cols;
    const std::span<const float> given(importance.data(), weighted ? cols : 0);
    std::vector<std::byte> bytes(rows * value_of(row_bytes(format, cols)));

    const std::clock_t start = std::clock();
    if (ours) {
      require(quantize({weights.data(), rows, cols}, format, bytes, {.importance = given}));
    } else {
      ggml_quantize_chunk(type, weights.data(), bytes.data(), 0, static_cast<std::int64_t>(rows),
                          static_cast<std::int64_t>(cols), weighted ? given.data() : nullptr);
    }
    total.seconds += static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    total.weights += static_cast<double>(weights.size());

    std::vector<float> back(weights.size());
    ggml_get_type_traits(type)->to_float(bytes.data(), back.data(), std::ssize(back));
    if (back != first_rows({format, bytes, rows, cols}, rows))
      require({StatusCode::invalid_argument, "ggml decodes other values"});
    for (std::size_t i = 0; i < back.size(); ++i)
      total.error += (weighted ? given[i % cols] : 1) * std::pow(back[i] - weights[i], 2);
  }
  return total;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) require({StatusCode::invalid_argument, "give MODEL.gguf and IMATRIX.gguf"});
  const std::vector<Sample> sets[] = {
      drawn(std::normal_distribution<float>()), drawn(std::student_t_distribution<float>(3)),
      sampled(value_of(GgufFile::open(argv[1])), value_of(GgufFile::open(argv[2])))};

  for (const bool weighted : {false, true}) {
    std::printf("\n| %s importance | Gaussian | Heavy-tailed | Model | ns a weight | ggml's |\n",
                weighted ? "With" : "Without");
    std::puts("|---|--:|--:|--:|--:|--:|");
    for (const FormatInfo& info : formats()) {
      if (!info.takes_importance) continue;
      std::printf("| %s |", std::string(info.name).c_str());
      Score ours, theirs;
      for (const auto& samples : sets) {
        ours = score(samples, info.format, weighted, true);
        theirs = score(samples, info.format, weighted, false);
        std::printf(" %.3f |", ours.error / theirs.error);
      }
      std::printf(" %.1f | %.1f |\n", 1e9 * ours.seconds / ours.weights,
                  1e9 * theirs.seconds / theirs.weights);
    }
  }
}
