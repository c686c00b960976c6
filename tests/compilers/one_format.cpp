// Known answers for Q4_0 on every instruction set of the host. It needs only bitmill and xsimd, so
// that any compiler can build it with one command.

#include <bitmill/bitmill.hpp>
#include <cstdio>
#include <string>
#include <vector>

namespace {

using namespace bitmill;

constexpr Format format = Format::Q4_0;
constexpr std::size_t n = 37, k = 288;

// Neither operand loses anything to rounding, and every sum is exact in a float. Each block of W
// holds -8 to 7 times its scale, and each block of X integers up to 127.
float weight(std::size_t row, std::size_t col) {
  const auto scale = static_cast<float>(1 + (row + col / 32) % 3);
  return scale * (static_cast<float>((row + 5 * col) % 16) - 8);
}

float activation(std::size_t token, std::size_t col) {
  return col % 32 == token % 32 ? 127 : static_cast<float>((3 * token + 7 * col) % 201) - 100;
}

std::vector<float> matrix_of(std::size_t rows, float (*element)(std::size_t, std::size_t)) {
  std::vector<float> values(rows * k);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = element(i / k, i % k);
  return values;
}

std::vector<float> exact_product(std::size_t m) {
  std::vector<float> y(m * n);
  for (std::size_t i = 0; i < y.size(); ++i) {
    for (std::size_t col = 0; col < k; ++col) y[i] += activation(i / n, col) * weight(i % n, col);
  }
  return y;
}

bool succeeded(const Status& status) {
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status.ok();
}

template <class Weights>
bool multiplies_exactly(Context& context, const Weights& w, const char* storage) {
  for (const Activations activations : {Activations::int8, Activations::f32}) {
    for (const std::size_t m : {1U, 2U, 3U, 5U, 8U, 17U, 33U}) {
      const std::vector<float> x = matrix_of(m, activation);
      std::vector<float> y(m * n);
      if (!succeeded(matmul<format>(context, {x.data(), m, k}, w, {y.data(), m, n}, {activations})))
        return false;
      if (y == exact_product(m)) continue;
      std::fprintf(stderr, "wrong at M = %zu, %s, on %s\n", m, storage,
                   which_kernel(context, m, w, {activations})->name().c_str());
      return false;
    }
  }
  return true;
}

}  // namespace

int main() {
  std::vector<std::byte> bytes(n * *row_bytes(format, k));
  if (!succeeded(quantize({matrix_of(n, weight).data(), n, k}, format, bytes))) return 1;
  const WeightsView w{format, bytes, n, k};
  const auto packed = pack(w);
  if (!succeeded(packed.status())) return 1;

  std::string isas;
  for (const Isa isa : supported_isas()) {
    auto context = Context::create({.threads = 2, .isa = isa});
    if (!succeeded(context.status()) || !multiplies_exactly(*context, w, "in place") ||
        !multiplies_exactly(*context, *packed, "packed"))
      return 1;
    isas.append(" ").append(name(isa));
  }
  std::printf("right on%s\n", isas.c_str());
}
