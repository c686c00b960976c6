// The functions of bitmill_checkpoint.h, in its order.

#include "bitmill/checkpoint.hpp"

#include <bitmill_checkpoint.h>

#include <optional>
#include <string>
#include <utility>

#include "arguments.hpp"
#include "handles.hpp"

using namespace bitmill;
using namespace bitmill::detail::c;

// NOLINTNEXTLINE(readability-identifier-naming): the name is C's
struct bitmill_checkpoint {
  Checkpoint value;
  std::string config;
};

bitmill_status bitmill_checkpoint_open(const char* folder,
                                       const bitmill_checkpoint_options* options,
                                       bitmill_checkpoint** checkpoint) {
  BITMILL_REQUIRE(folder);
  BITMILL_REQUIRE(checkpoint);
  const auto given = options ? *options : bitmill_checkpoint_options{};
  const auto how =
      options_of(bitmill_gguf_options{.read_into_memory = given.read_into_memory,
                                      .caller_applies_hadamard = 0,
                                      .i2_s_order = BITMILL_I2_S_X86,
                                      .reserved = {given.reserved[0], given.reserved[1]}});
  if (!how.ok()) return report(how.status());
  const auto open = [&]() -> Result<bitmill_checkpoint> {
    auto opened = Checkpoint::open(path_of(folder), {how->read_into_memory});
    if (!opened.ok()) return opened.status();
    std::string config = opened->config().dump();
    return bitmill_checkpoint{*std::move(opened), std::move(config)};
  };
  return give_handle(detail::or_out_of_memory(open), *checkpoint);
}

void bitmill_checkpoint_close(bitmill_checkpoint* checkpoint) { delete checkpoint; }

bitmill_status bitmill_checkpoint_tensor(const bitmill_checkpoint* checkpoint, std::size_t index,
                                         bitmill_checkpoint_entry* entry) {
  BITMILL_REQUIRE(checkpoint);
  BITMILL_REQUIRE(entry);
  const auto all = checkpoint->value.tensors();
  if (index >= all.size()) return past_the_end("tensor", index, all.size());
  const CheckpointTensor& found = all[index];
  *entry = {string_of(found.name),
            found.supported,
            found.quantized,
            found.rows,
            found.cols,
            found.experts,
            {}};
  return BITMILL_OK;
}

bitmill_status bitmill_checkpoint_weights(const bitmill_checkpoint* checkpoint, const char* name,
                                          std::size_t expert, bitmill_weights** weights) {
  BITMILL_REQUIRE(checkpoint);
  BITMILL_REQUIRE(name);
  BITMILL_REQUIRE(weights);
  const auto loaded = checkpoint->value.load(name);
  if (!loaded.ok()) return report(loaded.status());
  const auto owner = detail::Shared<std::optional<LoadedWeights>>::create();
  if (!owner.ok()) return report(owner.status());
  (*owner)->emplace(*loaded);
  return give_handle(
      expert == BITMILL_ALL_EXPERTS ? Result(loaded->view()) : loaded->expert(expert), *weights,
      owner->owner());
}

bitmill_status bitmill_checkpoint_config(const bitmill_checkpoint* checkpoint,
                                         bitmill_string* json) {
  BITMILL_REQUIRE(checkpoint);
  BITMILL_REQUIRE(json);
  *json = string_of(checkpoint->config);
  return BITMILL_OK;
}
