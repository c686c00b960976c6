// The installed copies of ggml and ik_llama.cpp that the build found.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bitmill/core/views.hpp"
#include "peer_api.hpp"
#include "workload.hpp"

namespace bitmill::bench {

struct Peer {
  std::string name;
  const PeerApi* api;
};

/// Nothing, after a message, if one cannot be loaded or was built without vector code.
std::optional<std::vector<Peer>> load_peers();

/// Weights in a peer's hands.
class LoadedWeights {
 public:
  LoadedWeights(const Peer& peer, const PeerWeights& weights) : api_(peer.api) {
    if (void* loaded = api_->load(&weights)) loaded_.reset(loaded, api_->release);
  }

  bool ok() const { return loaded_ != nullptr; }

  Pass pass(std::size_t count, MatrixView<const float> x, float* y) const {
    return [*this, count, x, y] { return api_->multiply(loaded_.get(), count, x.data, x.rows, y); };
  }

 private:
  const PeerApi* api_;
  std::shared_ptr<void> loaded_;
};

}  // namespace bitmill::bench
