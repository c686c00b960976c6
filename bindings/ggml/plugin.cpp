// The entry point: a backend with no devices, which adds a buffer type to ggml's CPU backend.
#include "plugin.hpp"

#include <dlfcn.h>
#include <ggml-backend-impl.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string>
#include <string_view>

namespace bitmill::plugin {
namespace {

template <class... Parts>
Status unsupported(const Parts&... parts) {
  return detail::error(StatusCode::unsupported, parts...);
}

/// Calls only what every version has, and reads none of ggml's structures.
Status check_version() {
  const std::string_view running = ggml_version();
  if (running != BITMILL_GGML_VERSION) {
    return unsupported("it was built for ggml ", BITMILL_GGML_VERSION, ", but this program has ",
                       running, "; build it again with BITMILL_GGML_SOURCE_DIR set to that source");
  }
  // llama.cpp's copy of ggml changes between releases under one number. These move most often.
  const bool same_lists =
      std::string_view(ggml_op_name(GGML_OP_MUL_MAT)) == "MUL_MAT" &&
      std::string_view(ggml_op_name(GGML_OP_MUL_MAT_ID)) == "MUL_MAT_ID" &&
      std::string_view(ggml_op_name(GGML_OP_GET_ROWS)) == "GET_ROWS" &&
      std::string_view(ggml_op_name(GGML_OP_FLASH_ATTN_EXT)) == "FLASH_ATTN_EXT";
  if (!same_lists) {
    return unsupported("it was built for another revision of ggml ", running,
                       " than this program's ", ggml_commit(),
                       "; build it again against llama.cpp's own ggml folder");
  }
  return {};
}

/// Which of the choices a variable names. Unset or empty, it names the first.
Result<std::size_t> read_choice(const char* variable,
                                std::initializer_list<std::string_view> choices) {
  const char* const value = std::getenv(variable);
  if (!value || !*value) return std::size_t{0};
  const auto* const match = std::find(choices.begin(), choices.end(), value);
  if (match != choices.end()) return static_cast<std::size_t>(match - choices.begin());
  std::string list;
  for (const std::string_view choice : choices)
    list.append(list.empty() ? "" : ", ").append(choice);
  return detail::invalid_argument(variable, " is \"", value, "\", but must be one of: ", list);
}

Status read_environment() {
  const auto context = Context::create();  // reads BITMILL_ISA
  if (!context.ok()) return context.status();
  settings.isa = context->isa();

  const auto expand = read_choice("BITMILL_EXPAND_CODEBOOKS", {"0", "1"});
  if (!expand.ok()) return expand.status();
  settings.packing.expand_codebooks = *expand == 1;

  constexpr Activations kinds[] = {Activations::automatic, Activations::int8, Activations::f32};
  const auto kind =
      read_choice("BITMILL_ACTIVATIONS", {name(kinds[0]), name(kinds[1]), name(kinds[2])});
  if (kind.ok()) settings.activations = kinds[*kind];
  return kind.status();
}

/// A function of the library that holds the CPU backend. llama.cpp may have picked that library
/// among several and loaded it privately, so it is found by an address within it.
template <class Function>
Function* find_in(ggml_backend_reg_t cpu, const char* symbol) {
  Dl_info library{};
  if (dladdr(cpu, &library) == 0) return nullptr;
  void* const handle = dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD);  // held for good
  return handle ? reinterpret_cast<Function*>(dlsym(handle, symbol)) : nullptr;
}

/// Puts the buffer type first among the CPU's extra ones, ahead of ggml's own repacking.
Status join_cpu_backend() {
  ggml_backend_dev_t device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  if (!device) return unsupported("ggml's CPU backend must be loaded first");
  ggml_backend_reg_t cpu = ggml_backend_dev_backend_reg(device);
  // ggml checks this too, but only after the buffer type has joined the list for good.
  if (cpu->api_version != GGML_BACKEND_API_VERSION) {
    return unsupported("it was built for version ", GGML_BACKEND_API_VERSION,
                       " of ggml's backend interface, but this program has ", cpu->api_version,
                       "; build it again against llama.cpp's own ggml folder");
  }

  settings.barrier = find_in<decltype(ggml_barrier)>(cpu, "ggml_barrier");
  settings.plan = find_in<decltype(ggml_graph_plan)>(cpu, "ggml_graph_plan");
  settings.compute = find_in<decltype(ggml_graph_compute)>(cpu, "ggml_graph_compute");
  auto* const extra_types = find_in<decltype(ggml_backend_cpu_get_extra_buffer_types)>(
      cpu, "_Z39ggml_backend_cpu_get_extra_buffer_typesv");
  const auto offered_types = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts"));
  if (!settings.barrier || !settings.plan || !settings.compute || !extra_types || !offered_types) {
    return unsupported("ggml's CPU backend must be a shared library that exports ggml_barrier and ",
                       "ggml_backend_cpu_get_extra_buffer_types");
  }

  auto& types = extra_types();
  types.insert(types.begin(), buffer_type());
  // ggml copies the list when it is first asked for it, and offers that copy ever after.
  if (*offered_types(device) == buffer_type()) return {};
  types.erase(types.begin());
  return unsupported("the program has already chosen its buffer types; load the plug-in earlier");
}

std::uint64_t products() {
  return counts.packed + counts.packed_experts + counts.in_place + counts.attention;
}

/// Noted early, since ggml's list of devices may be gone at exit.
bool has_gpu = false;

/// Straight to stderr, since the program's logger may be gone by now.
void report() {
  std::fprintf(stderr,
               "bitmill: ran %" PRIu64 " products on %s: %" PRIu64 " packed mul_mat, %" PRIu64
               " packed mul_mat_id, %" PRIu64 " in place, %" PRIu64 " flash_attn\n",
               products(), std::string(name(settings.isa)).c_str(), counts.packed.load(),
               counts.packed_experts.load(), counts.in_place.load(), counts.attention.load());
  if (counts.handed_back != 0) {
    std::fprintf(stderr,
                 "bitmill: handed %" PRIu64 " nodes back to ggml, which is slow; try --no-repack\n",
                 counts.handed_back.load());
  }
  if (products() == 0 && has_gpu) {
    std::fputs(
        "bitmill: a GPU may have taken all the layers; to keep some on the CPU, run llama.cpp "
        "with --no-host and with -ngl or --cpu-moe\n",
        stderr);
  }
}

ggml_backend_reg_t load() {
  for (const auto step : {check_version, read_environment, join_cpu_backend}) {
    if (const Status status = step(); !status.ok()) {
      // Not through ggml's logger, which llama.cpp's programs often silence.
      std::fprintf(stderr, "bitmill: the plug-in is not loaded: %s\n", status.message().c_str());
      return nullptr;
    }
  }
  has_gpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_GPU) != nullptr;
  std::atexit(report);

  static ggml_backend_reg backend{};
  backend.api_version = GGML_BACKEND_API_VERSION;
  backend.iface.get_name = [](ggml_backend_reg_t) { return "bitmill"; };
  backend.iface.get_device_count = [](ggml_backend_reg_t) { return std::size_t{0}; };
  backend.iface.get_proc_address = [](ggml_backend_reg_t, const char* symbol) {
    return std::string_view(symbol) == "bitmill_products" ? reinterpret_cast<void*>(products)
                                                          : nullptr;
  };
  return &backend;
}

}  // namespace
}  // namespace bitmill::plugin

/// Programs may load their backends more than once.
extern "C" __attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init() {
  static ggml_backend_reg* const backend = bitmill::plugin::load();
  return backend;
}

/// For programs that read no GGML_BACKEND_PATH. Returns 0 once the plug-in is loaded.
extern "C" __attribute__((visibility("default"))) int bitmill_load() {
  if (ggml_backend_reg_by_name("bitmill")) return 0;
  ggml_backend_reg* const backend = ggml_backend_init();
  if (backend) ggml_backend_register(backend);
  return backend ? 0 : 1;
}
