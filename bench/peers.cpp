#include "peers.hpp"

#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sstream>

namespace bitmill::bench {
namespace {

/// The peers' libraries and symbols have the same names, so each needs a namespace of its own.
/// Lazily: without its flash-attention kernels, ik_llama.cpp has symbols that nothing defines.
void* open_apart(const std::string& path) {
#ifdef __GLIBC__
  return dlmopen(LM_ID_NEWLM, path.c_str(), RTLD_LAZY);
#else
  return dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
#endif
}

}  // namespace

std::optional<std::vector<Peer>> load_peers() {
  // Each peer that clang built brings its own OpenMP runtime, and only one runs at a time. Their
  // idle threads would spin for 200 ms, which every turn would have to wait out.
  setenv("KMP_DUPLICATE_LIB_OK", "TRUE", 0);
  setenv("KMP_BLOCKTIME", "10", 0);

  std::vector<Peer> peers;
  std::istringstream modules(PEER_MODULES);
  for (std::string path; std::getline(modules, path, ':');) {
    void* module = open_apart(path);
    const auto* api =
        module != nullptr ? static_cast<const PeerApi*>(dlsym(module, "bitmill_peer")) : nullptr;
    if (api == nullptr) {
      std::fprintf(stderr, "%s\n", dlerror());
      return std::nullopt;
    }
    const std::string name = std::filesystem::path(path).replace_extension().filename();
    const char* description = api->describe();
    if (description == nullptr) {
      std::fprintf(stderr, "%s was built without vector code; use one compiled for the host\n",
                   name.c_str());
      return std::nullopt;
    }
    benchmark::AddCustomContext("peer " + name, description);
    peers.push_back({name, api});
  }
  return peers;
}

}  // namespace bitmill::bench
