// Runs one product, and checks that the headers are of the version given as the argument.

#include <bitmill/bitmill.hpp>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  using namespace bitmill;
  constexpr std::size_t k = 32;

  // One block of Q4_0: a scale of 1 in half precision, and codes of 10, which stand for 2.
  std::vector<std::byte> block(18, std::byte{0xAA});
  block[0] = std::byte{0x00};
  block[1] = std::byte{0x3C};
  const WeightsView w{Format::Q4_0, block, 1, k};
  const std::vector<float> x(k, 3.0F);
  float y = 0;

  auto context = Context::create({.threads = 2});
  Status status = context.status();
  if (status.ok()) status = matmul<Format::Q4_0>(*context, {x.data(), 1, k}, w, {&y, 1, 1});

  const std::string version = std::to_string(BITMILL_VERSION_MAJOR) + "." +
                              std::to_string(BITMILL_VERSION_MINOR) + "." +
                              std::to_string(BITMILL_VERSION_PATCH);
  std::printf("bitmill %s: y = %g %s\n", version.c_str(), y, status.message().c_str());
  return status.ok() && std::abs(y - 192) < 1e-2F && argc == 2 && version == argv[1] ? 0 : 1;
}
