// The ways in which configs and layers vary, and those that are refused.
#include "checkpoint/fixture.hpp"

namespace bitmill::test::settings_test {
namespace {

using Settings = CheckpointTest;
constexpr StatusCode invalid = StatusCode::invalid_file, unsupported = StatusCode::unsupported;

Model changed(const std::string& name, const json& patch) {
  Model model(name);
  model.settings().merge_patch(patch);
  return model;
}

json of_weights(const json& patch) {
  return {{"config_groups", {{"group_0", {{"weights", patch}}}}}};
}

TEST_F(Settings, ThatAreNotSupportedAreRefusedByName) {
  const std::vector<std::tuple<const char*, json, const char*>> all = {
      {"gptq_4", {{"quant_method", "hqq"}}, "hqq"},
      {"gptq_4", {{"checkpoint_format", "marlin"}}, "marlin"},
      {"gptq_4", {{"checkpoint_format", nullptr}, {"format", "gptq_p"}}, "gptq_p"},
      {"gptq_4", {{"is_marlin_format", true}}, "is_marlin_format"},
      {"gptq_4", {{"bits", 5}}, "bits is '5'"},
      {"gptq_4", {{"group_size", "32"}}, "group_size is the text '32'"},
      {"awq", {{"version", "gemv"}}, "gemv"},
      {"awq", {{"bits", 8}}, "bits is '8'"},
      {"packed_4", {{"format", "marlin-24"}}, "marlin-24"},
      {"packed_4",
       {{"transform_config", {{"config_groups", {{"R1", {{"type", "hadamard"}}}}}}}},
       "transform_config"},
      {"packed_4", {{"sparsity_config", {{"format", "sparse-24-bitmask"}}}}, "sparse-24-bitmask"},
      {"packed_4", of_weights({{"num_bits", 7}}), "num_bits is '7'"},
      {"packed_4", of_weights({{"strategy", "token"}}), "token"},
      {"float_channel", of_weights({{"symmetric", false}}), "zero points"},
      {"modelopt", {{"quant_algo", "W4A8_AWQ"}}, "W4A8_AWQ"},
      {"fp8", {{"fmt", "e5m2"}}, "e5m2"},
      {"mlx_4", {{"mode", "nvfp4"}}, "nvfp4"},
      {"nf4", {{"bnb_4bit_quant_type", "fp4"}}, "fp4"},
      {"nf4", {{"load_in_8bit", true}}, "load_in_8bit"},
      {"bitnet_auto", {{"quantization_mode", "online"}}, "online"},
      {"bitnet", {{"use_rms_norm", true}}, "use_rms_norm"},
      {"bitnet", {{"linear_class", "other"}}, "other"}};
  for (const auto& [name, patch, word] : all)
    EXPECT_TRUE(fails(load(changed(name, patch)), unsupported, {word})) << patch;
}

TEST_F(Settings, AtOddsWithTheTensorsRefuseTheCheckpoint) {
  const std::vector<std::pair<const char*, json>> all = {
      {"gptq_4", {{"bits", 8}}},
      {"gptq_4", {{"group_size", 64}}},
      {"gptq_4", {{"quant_method", "fp8"}}},
      {"awq", {{"group_size", 32}}},
      {"packed_4", of_weights({{"num_bits", 8}})},
      {"packed_4", of_weights({{"group_size", 64}})},
      {"packed_4", of_weights({{"symmetric", false}})},
      {"packed_4_zeros", of_weights({{"symmetric", true}})},
      {"fp8", {{"weight_block_size", {128, 128}}}},
      {"mlx_4", {{"bits", 8}}},
      {"mlx_4", {{"bits", 3}}}};
  for (const auto& [name, patch] : all)
    EXPECT_TRUE(fails(open_model(changed(name, patch)), invalid, {"at odds"})) << patch;
  EXPECT_TRUE(fails(
      open_model(changed("gptq_4", {{"quant_method", "awq"}, {"checkpoint_format", nullptr}})),
      invalid, {"layer.weight"}));
}

TEST_F(Settings, ThatAreMissingNeverLeaveCodesAsWeights) {
  for (const char* name : {"gptq_4", "packed_4", "fp8", "modelopt", "mlx_4", "nf4", "bitnet"}) {
    Model model(name);
    model.config = json::object();
    EXPECT_TRUE(fails(open_model(model), invalid, {"at odds", "does not account for"})) << name;
  }
}

TEST_F(Settings, AreFoundWhereverMakersPutThem) {
  Model gptq("gptq_2"), modelopt("modelopt");
  json bare = gptq.settings();
  bare.erase("quant_method");
  const auto own = open_files({{"config.json", "{}"},
                               {"quantize_config.json", bare.dump()},
                               {"gptq_model-2bit.safetensors", safetensors(gptq.tensors)}});
  EXPECT_TRUE(gives(own->load("layer.weight"), makers_values("gptq_2")));
  gptq.config = {{"text_config", gptq.config}};
  EXPECT_TRUE(gives(load(gptq), makers_values("gptq_2")));

  const auto beside =
      open_files({{"config.json", "{}"},
                  {"hf_quant_config.json", R"({"quantization": {"quant_algo": "NVFP4"}})"},
                  {"model.safetensors", safetensors(modelopt.tensors)}});
  EXPECT_EQ(beside->weights("layer.weight")->format, Format::NVFP4);
}

TEST_F(Settings, MayDifferByLayer) {
  Model gptq = changed(
      "gptq_4", {{"dynamic",
                  {{"+:.*other", {{"bits", 2}, {"group_size", 64}}}, {"-:head", json::object()}}}});
  gptq.add("other", Model("gptq_2"));
  EXPECT_TRUE(gives(load(gptq, "other.weight"), makers_values("gptq_2")));
  EXPECT_TRUE(gives(load(gptq), makers_values("gptq_4")));

  Model mlx = changed("mlx_4", {{"other", {{"bits", 3}, {"group_size", 32}}}, {"head", false}});
  mlx.add("other", Model("mlx_3"));
  EXPECT_TRUE(gives(load(mlx, "other.weight"), makers_values("mlx_3")));

  Model mixed("packed_4"), floats("float_channel");
  json& groups = mixed.settings()["config_groups"];
  groups["group_0"]["format"] = "pack-quantized";
  (groups["group_1"] = floats.settings()["config_groups"]["group_0"])["format"] = "float-quantized";
  mixed.settings()["format"] = "mixed-precision";
  mixed.add("other", floats);
  EXPECT_TRUE(gives(load(mixed, "other.weight"), makers_values("float_channel")));
  EXPECT_TRUE(gives(load(mixed), makers_values("packed_4")));

  // Groups of 96 and of 128 both make two of 192 columns.
  EXPECT_TRUE(fails(load(changed("gptq_4_order", {{"dynamic", {{"x", {{"group_size", 96}}}}}})),
                    invalid, {"ambiguous"}));
}

TEST_F(Settings, OnlyGptqModelSaysWhatAZeroOfAllOnesIs) {
  EXPECT_TRUE(gives(load(changed("gptq_4", {{"meta", nullptr}})), makers_values("gptq_4")));
  for (const char* name : {"gptq_2", "gptq_3_row", "gptq_4_order", "gptq_8"})
    EXPECT_TRUE(
        fails(load(changed(name, {{"meta", nullptr}})), unsupported, {"all ones", "ambiguous"}));
}

TEST_F(Settings, OfOlderCompressedTensorsAreRead) {
  Model ordered("packed_4");
  const std::vector<float> plain = makers_values("packed_4");
  std::string order;
  for (int k = 0; k < 256; ++k) order += encode(-1);
  ordered.tensors["layer.weight_g_idx"] = {"I32", {256}, order};
  EXPECT_TRUE(gives(load(ordered), plain));

  // The two groups of each row trade their scales.
  for (int k = 0; k < 256; ++k)
    order.replace(4 * static_cast<std::size_t>(k), 4, encode(1 - k / 128));
  ordered.tensors["layer.weight_g_idx"].data = order;
  std::string& scales = ordered.tensors["layer.weight_scale"].data;
  for (std::size_t at = 0; at < scales.size(); at += 4)
    std::swap_ranges(&scales[at], &scales[at + 2], &scales[at + 2]);
  EXPECT_TRUE(gives(load(ordered), plain));

  // Ten codes of 3 bits in each word: 0 to 7, 0 and 1. The scale is 1.
  Model padded = changed("packed_4", of_weights({{"num_bits", 3}, {"group_size", 32}}));
  const std::string word = encode(0b001'000'111'110'101'100'011'010'001'000);
  padded.tensors = {
      {"layer.weight_packed", {"I32", {1, 4}, word + word + word + word}},
      {"layer.weight_scale", {"F32", {1, 1}, encode(1.0F)}},
      {"layer.weight_shape", {"I64", {2}, encode(std::int64_t{1}) + encode(std::int64_t{32})}}};
  std::vector<float> expected(32);
  for (std::size_t k = 0; k < 32; ++k) expected[k] = static_cast<float>(k % 10 % 8) - 4;
  EXPECT_TRUE(gives(load(padded), expected));
}

TEST_F(Settings, OfOneLayerLeaveTheOthersUsable) {
  for (const auto& [name, extra] : {std::pair{"modelopt", "pre_quant_scale"},
                                    {"modelopt", "svdquant_lora_a"},
                                    {"mlx_4", "signs"}}) {
    Model model(name);
    model.add("other", Model(name));
    model.tensors[std::string("layer.") + extra] = {"F32", {1}, encode(1.0F)};
    const auto checkpoint = open_model(model);
    ASSERT_TRUE(succeeds(checkpoint));
    EXPECT_FALSE(checkpoint->tensor("layer.weight")->supported);
    EXPECT_TRUE(fails(checkpoint->weights("layer.weight"), unsupported, {"layer.weight", extra}));
    EXPECT_TRUE(succeeds(checkpoint->weights("other.weight")));
  }
  Model narrow = changed("mlx_3", {{"group_size", 16}});
  for (const char* part : {"layer.scales", "layer.biases"})
    narrow.tensors[part] = {"F16", {4, 8}, std::string(64, 0)};
  EXPECT_TRUE(fails(load(narrow), unsupported, {"groups of 16"}));
}

TEST_F(Settings, DoNotHideDamageToALayer) {
  const auto damaged = [&](const char* name, const char* part, const std::string& start) {
    Model model(name);
    model.tensors.at(part).data.replace(0, start.size(), start);
    return load(model);
  };
  EXPECT_TRUE(fails(damaged("gptq_4", "layer.scales", "\xFF\xFF"), invalid,
                    {"row 0, group 0", "not finite"}));
  EXPECT_TRUE(fails(damaged("gptq_4", "layer.g_idx", encode(1)), invalid, {"g_idx", "32 columns"}));
  EXPECT_TRUE(fails(damaged("gptq_4", "layer.g_idx", encode(-7)), invalid, {"g_idx"}));
  EXPECT_TRUE(fails(damaged("mxfp4", "layer.weight_scale", "\xFF"), invalid, {"not finite"}));
  EXPECT_TRUE(fails(damaged("nvfp4", "layer.weight_scale", "\xB8"), invalid, {"negative"}));
  EXPECT_TRUE(
      fails(damaged("bitnet", "layer.weight_scale", std::string(2, 0)), invalid, {"not finite"}));
  EXPECT_TRUE(fails(damaged("nf4", "layer.weight.quant_map", "\1"), unsupported, {"quant_map"}));
  Model model("awq");
  model.tensors.erase("layer.qzeros");
  EXPECT_TRUE(fails(open_model(model), invalid, {"no tensor 'layer.qzeros'"}));
}

}  // namespace
}  // namespace bitmill::test::settings_test
