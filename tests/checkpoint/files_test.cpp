// Folders, shards and safetensors: as they are really written, and damaged.
#include <thread>

#include "checkpoint/fixture.hpp"

namespace bitmill::test::files_test {
namespace {

constexpr StatusCode invalid = StatusCode::invalid_file, unsupported = StatusCode::unsupported;

struct Folders : CheckpointTest {
  Result<Checkpoint> open_file(const std::string& bytes) {
    return open_files({{"config.json", "{}"}, {"model.safetensors", bytes}});
  }

  /// A tensor "a" with these fields, and then "b", which is bytes 4 to 8.
  Result<Checkpoint> open_header(const std::string& fields) {
    return open_file(with_header(
        R"({"a": {)" + fields + R"(}, "b": {"dtype": "F32", "shape": [], "data_offsets": [4, 8]}})",
        "12345678"));
  }

  /// Each tensor of a layer in a shard of its own.
  static Files sharded(const Model& model) {
    Files files{{"config.json", model.config.dump()}};
    json map;
    for (const auto& [name, tensor] : model.tensors) {
      const std::string shard = "model-" + std::to_string(files.size()) + "-of-4.safetensors";
      map[name] = shard;
      files[shard] = safetensors({{name, tensor}});
    }
    files["model.safetensors.index.json"] = json{{"weight_map", map}}.dump();
    return files;
  }
};

TEST_F(Folders, GivePlainTensorsInPlace) {
  const auto checkpoint = open_file(safetensors(
      {{"experts", {"BF16", {2, 1, 2}, std::string("\x80\x3F\0\x40\x40\x40\x80\x40", 8)}},
       {"ids", {"I64", {1}, std::string(8, 0)}},
       {"none", {"F16", {0, 4}, ""}},
       {"scalar", {"F32", {}, encode(7.0F)}}}));
  ASSERT_TRUE(succeeds(checkpoint));
  EXPECT_EQ(values_of(*checkpoint->weights("experts", 1)), (std::vector<float>{3, 4}));
  EXPECT_EQ(values_of(*checkpoint->stacked_weights("experts")), (std::vector<float>{1, 2, 3, 4}));
  EXPECT_EQ(values_of(*checkpoint->weights("scalar")), std::vector<float>{7});
  EXPECT_EQ(checkpoint->weights("scalar")->bytes.data(),
            checkpoint->tensor("scalar")->bytes.data());
  EXPECT_EQ(checkpoint->weights("none")->rows, 0U);
  EXPECT_EQ(checkpoint->tensors()[1].type, "I64");
  EXPECT_TRUE(fails(checkpoint->weights("ids"), unsupported, {"'ids'", "I64"}));
  EXPECT_TRUE(
      fails(checkpoint->weights("experts", 2), StatusCode::invalid_argument, {"no expert 2"}));
  EXPECT_TRUE(fails(checkpoint->weights("absent"), StatusCode::not_found, {"'absent'"}));
}

TEST_F(Folders, LoadWeightsThatOutliveThem) {
  for (const char* name : {"float_tensor", "gptq_4_order"}) {  // in place, and converted
    const auto loaded = load(Model(name));
    EXPECT_TRUE(gives(loaded, makers_values(name)));
  }
}

TEST_F(Folders, ReadIntoMemoryOutliveTheirFiles) {
  const Model model("awq");
  const auto folder = folder_of(
      {{"config.json", model.config.dump()}, {"model.safetensors", safetensors(model.tensors)}});
  const auto checkpoint = Checkpoint::open(folder, {.read_into_memory = true});
  write(folder.filename() / "model.safetensors", "");
  for (int twice = 0; twice < 2; ++twice)
    EXPECT_TRUE(gives(checkpoint->load("layer.weight"), makers_values("awq")));
}

TEST_F(Folders, GiveEveryThreadTheSameView) {
  const auto checkpoint = Checkpoint::open(case_folder("nf4_nested"));
  const std::byte* seen[4] = {};
  std::vector<std::thread> threads;
  for (const std::byte*& own : seen)
    threads.emplace_back([&] { own = checkpoint->weights("layer.weight")->bytes.data(); });
  for (std::thread& thread : threads) thread.join();
  for (const std::byte* own : seen) EXPECT_EQ(own, seen[0]);
}

TEST_F(Folders, StackNumberedExperts) {
  Model model, one("bitnet_auto");
  model.config = one.config;
  for (const int expert : {0, 1, 2}) {
    one.tensors["layer.weight_scale"] = {"F32", {1}, encode(static_cast<float>(expert + 1))};
    model.add("experts." + std::to_string(expert) + ".up", one);
  }
  const auto checkpoint = open_model(model);
  const WeightsView stack = *checkpoint->stacked_weights("experts.*.up.weight");
  EXPECT_EQ(stack.rows, 24U);
  EXPECT_EQ(std::vector(stack.expert_scales.begin(), stack.expert_scales.end()),
            (std::vector<float>{1, 2, 3}));
  EXPECT_EQ(values_of(*checkpoint->weights("experts.*.up.weight", 2)),
            values_of(*checkpoint->weights("experts.2.up.weight")));

  model.add("experts.3.up", Model("bitnet"));
  EXPECT_TRUE(fails(load(model, "experts.*.up.weight"), unsupported, {"experts differ"}));
}

TEST_F(Folders, JoinALayerFromItsShards) {
  const auto checkpoint = open_files(sharded(Model("gptq_4_order")));
  ASSERT_TRUE(succeeds(checkpoint));
  EXPECT_TRUE(gives(checkpoint->load("layer.weight"), makers_values("gptq_4_order")));
}

TEST_F(Folders, NameWhatIsWrongWithTheirShards) {
  const std::string index = "model.safetensors.index.json", second = "model-2-of-4.safetensors";
  const auto with = [&](const std::string& name, const std::string& bytes) {
    Files files = sharded(Model("gptq_4"));
    files[name] = bytes;
    if (bytes.empty()) files.erase(name);
    return open_files(files);
  };
  const auto naming = [](const char* file) {
    return json{{"weight_map", {{"layer.g_idx", file}}}}.dump();
  };
  EXPECT_TRUE(fails(with(second, ""), StatusCode::not_found, {second}));
  EXPECT_TRUE(fails(with(index, ""), StatusCode::not_found, {index}));
  EXPECT_TRUE(fails(with("config.json", ""), StatusCode::not_found, {"config.json"}));
  for (const std::string& name : {second, index, std::string("config.json")})
    EXPECT_TRUE(fails(with(name, "version https://git-lfs.github.com/spec/v1\n"), invalid,
                      {name, "Git LFS pointer"}));
  EXPECT_TRUE(fails(with(second, sharded(Model("gptq_4"))["model-1-of-4.safetensors"]), invalid,
                    {"another shard"}));
  EXPECT_TRUE(fails(with(index, "{}"), invalid, {"weight_map"}));
  EXPECT_TRUE(
      fails(with(index, naming("model-2-of-4.safetensors")), invalid, {"'layer.g_idx' is not in"}));
  EXPECT_TRUE(
      fails(with(index, naming("../model-1-of-4.safetensors")), invalid, {"no name of a file"}));
  EXPECT_TRUE(fails(open_files({{"config.json", "{}"}, {"pytorch_model.bin", "PK"}}),
                    StatusCode::not_found, {"no safetensors"}));
  EXPECT_TRUE(
      fails(Checkpoint::open(case_folder("awq") / "model.safetensors"), invalid, {"no folder"}));
  EXPECT_TRUE(fails(Checkpoint::open(directory() / "absent"), StatusCode::not_found, {"absent"}));
}

TEST_F(Folders, RefuseAFileThatIsCutAnywhere) {
  const std::string whole = safetensors({{"a", {"F32", {2}, "12345678"}}});
  for (std::size_t size = 9; size < whole.size(); ++size)
    EXPECT_TRUE(
        fails(open_file(whole.substr(0, size)), invalid, {"model.safetensors", "truncated"}))
        << size;
  EXPECT_TRUE(fails(open_file(whole.substr(0, 5)), invalid, {"not a safetensors file"}));
  EXPECT_TRUE(fails(open_file(whole + "x"), invalid, {"last 1 bytes"}));
}

TEST_F(Folders, RefuseAHeaderThatContradictsItself) {
  const auto f32 = [&](const std::string& shape, const std::string& offsets) {
    return open_header(R"("dtype": "F32", "shape": )" + shape + R"(, "data_offsets": )" + offsets);
  };
  EXPECT_TRUE(succeeds(f32("[1]", "[0, 4]")));
  EXPECT_TRUE(fails(f32("[2]", "[0, 8]"), invalid, {"'b' overlaps"}));
  EXPECT_TRUE(fails(f32("[0]", "[0, 0]"), invalid, {"'b' follows a gap"}));
  EXPECT_TRUE(fails(f32("[2]", "[0, 4]"), invalid, {"F32 [2]", "4 bytes"}));
  for (const char* offsets : {"[4, 0]", "[0]", "[-4, 4]", "[0, 4.0]", "7"})
    EXPECT_TRUE(fails(f32("[1]", offsets), invalid, {"data_offsets"})) << offsets;
  for (const char* shape : {"[-1]", "1", "null", "[4294967296, 4294967296, 0]"})
    EXPECT_TRUE(fails(f32(shape, "[0, 4]"), invalid, {"shape"})) << shape;
  EXPECT_TRUE(fails(open_header(R"("dtype": "F7")"), unsupported, {"F7"}));
  EXPECT_TRUE(fails(open_header("\x1B"), invalid, {"not JSON", "column 8"}));
}

TEST_F(Folders, RefuseWhatIsPastTheLimits) {
  EXPECT_TRUE(
      fails(open_file(encode(std::uint64_t{100'000'001}) + "{}"), unsupported, {"100000000"}));
  EXPECT_TRUE(
      fails(open_header(R"("x": )" + std::string(100'000, '[')), unsupported, {"nesting", "64"}));
  EXPECT_TRUE(fails(open_file(safetensors({{"a", {"U8", std::vector<std::size_t>(65, 1), "x"}}})),
                    unsupported, {"rank"}));
  const auto empty = open_file(safetensors(
      {{"wide", {"F16", {0, max_cols + 1}, ""}}, {"tall", {"F16", {max_rows + 1, 0}, ""}}}));
  EXPECT_TRUE(fails(empty->weights("wide"), unsupported, {"K is 16777217"}));
  EXPECT_TRUE(fails(empty->weights("tall"), unsupported, {"N is 2147483648"}));
}

TEST_F(Folders, TakeAConfigAsPythonAndEditorsWriteIt) {
  const auto checkpoint =
      open_files({{"config.json",
                   "\xEF\xBB\xBF{\r\n \"limit\": [-Infinity, Infinity, NaN], \"name\": "
                   "\"\\\"NaN\\\\\", \"quantization_config\": null}\r\n"},
                  {"model.safetensors", safetensors({})}});
  ASSERT_TRUE(succeeds(checkpoint));
  EXPECT_EQ(checkpoint->config()["limit"], json({nullptr, nullptr, nullptr}));
  EXPECT_EQ(checkpoint->config()["name"], "\"NaN\\");
  EXPECT_TRUE(
      fails(open_files({{"config.json", "{\n\"a\": 1,}"}}), invalid, {"config.json", "line 2"}));
}

}  // namespace
}  // namespace bitmill::test::files_test
