// How the benchmarks reach a peer. Each lives in a module with its own copies of every library,
// even the C++ one, so only plain data crosses.
#pragma once

#include <cstddef>
#include <cstdint>

namespace bitmill::bench {

struct PeerWeights {
  const char* format;  ///< Null for the peer's own ternary format, made from one matrix of floats.
  std::uint32_t id;
  std::size_t rows;
  std::size_t cols;
  const void* const* matrices;  ///< Equal ones, which stay alive.
  std::size_t count;
  bool repack;
  int threads;
};

/// Attention for several layers, which all have the same queries and write the same Y.
struct PeerAttention {
  std::uint32_t format;
  std::size_t tokens;
  std::size_t keys;
  std::size_t heads;
  std::size_t cache_heads;
  std::size_t width;
  std::size_t layers;
  const void* caches;  ///< [layer][K, then V][key][head]
  const float* q;
  const std::uint16_t* mask;  ///< [token][key] of halves
  float* y;
  int threads;
};

struct PeerApi {
  /// Null for a build without vector code, which is no baseline for speed.
  const char* (*describe)();
  /// Null if the peer does not multiply the format, or does not repack it.
  void* (*load)(const PeerWeights* weights);
  /// By the first `count` matrices in turn.
  bool (*multiply)(void* loaded, std::size_t count, const float* x, std::size_t m, float* y);
  void (*release)(void* loaded);
  /// Null for a peer that is no baseline for attention.
  bool (*attend)(const PeerAttention* attention);
};

}  // namespace bitmill::bench
