// Typed access to keys and values.
#include <gtest/gtest.h>

#include <cstdint>
#include <iterator>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "bitmill/gguf.hpp"
#include "fixture.hpp"

namespace bitmill::test::metadata_test {
namespace {

static_assert(std::forward_iterator<GgufArray::Iterator>);

template <class T>
std::vector<T> elements(const Result<GgufArray>& array) {
  std::vector<T> values;
  EXPECT_TRUE(succeeds(array));
  if (!array.ok()) return values;
  for (const GgufValue value : *array) {
    const Result<T> element = value.as<T>();
    EXPECT_TRUE(succeeds(element));
    if (element.ok()) values.push_back(*element);
  }
  EXPECT_EQ(values.size(), array->size());
  return values;
}

class GgufMetadata : public GgufTest {
 protected:
  /// Stores the ends of T's range as single values and as an array, and expects them back.
  template <class T>
  void expect_round_trip(GgufType type) {
    const T low = std::numeric_limits<T>::lowest();
    const T high = (std::numeric_limits<T>::max)();
    const Result<GgufFile> file =
        open(GgufWriter()
                 .key("low", type, encode(low))
                 .key("both", GgufType::array, encode_array(type, {encode(low), encode(high)}))
                 .key("high", type, encode(high)));
    ASSERT_TRUE(succeeds(file));
    ASSERT_EQ(file->metadata().size(), 3U);
    EXPECT_EQ(file->metadata()[0].key, "low");
    EXPECT_EQ(file->metadata()[0].value.type(), type);
    ASSERT_TRUE(succeeds(file->get<T>("low")) && succeeds(file->get<T>("high")));
    EXPECT_EQ(*file->get<T>("low"), low);
    EXPECT_EQ(*file->get<T>("high"), high);
    ASSERT_EQ(elements<T>(file->get<GgufArray>("both")), (std::vector<T>{low, high}));
    EXPECT_EQ(file->get<GgufArray>("both")->element_type(), type);
  }
};

TEST_F(GgufMetadata, EveryFixedSizeType) {
  expect_round_trip<std::uint8_t>(GgufType::u8);
  expect_round_trip<std::int8_t>(GgufType::i8);
  expect_round_trip<std::uint16_t>(GgufType::u16);
  expect_round_trip<std::int16_t>(GgufType::i16);
  expect_round_trip<std::uint32_t>(GgufType::u32);
  expect_round_trip<std::int32_t>(GgufType::i32);
  expect_round_trip<std::uint64_t>(GgufType::u64);
  expect_round_trip<std::int64_t>(GgufType::i64);
  expect_round_trip<float>(GgufType::f32);
  expect_round_trip<double>(GgufType::f64);
  expect_round_trip<bool>(GgufType::boolean);
}

TEST_F(GgufMetadata, StringsAreViewsOfAnyBytes) {
  const std::string odd("a\0\xFF", 3);
  const GgufWriter model =
      GgufWriter()
          .key("odd", GgufType::string, encode_string(odd))
          .key("tokens", GgufType::array,
               encode_array(GgufType::string,
                            {encode_string("the"), encode_string(""), encode_string(odd)}));
  const auto file = open(model);
  ASSERT_TRUE(succeeds(file));
  const auto value = file->get<std::string_view>("odd");
  ASSERT_TRUE(succeeds(value));
  EXPECT_EQ(*value, odd);
  // In the file, the key, a tag and a length come just before it.
  EXPECT_EQ(value->data() - file->metadata()[0].key.data(), 3 + 4 + 8);
  EXPECT_EQ(elements<std::string_view>(file->get<GgufArray>("tokens")),
            (std::vector<std::string_view>{"the", "", odd}));
}

TEST_F(GgufMetadata, NestedArraysMayDifferInTypeAndLength) {
  const std::string nested =
      encode_array(GgufType::array, {encode_array(GgufType::i32, {encode(1), encode(-2)}),
                                     encode_array(GgufType::f64, {}),
                                     encode_array(GgufType::string, {encode_string("x")})});
  const auto file = open(GgufWriter().key("nested", GgufType::array, nested));
  ASSERT_TRUE(succeeds(file));
  const auto inner = elements<GgufArray>(file->get<GgufArray>("nested"));
  ASSERT_EQ(inner.size(), 3U);
  EXPECT_EQ(elements<int>(inner[0]), (std::vector{1, -2}));
  EXPECT_EQ(inner[1].element_type(), GgufType::f64);
  EXPECT_TRUE(inner[1].begin() == inner[1].end());
  EXPECT_EQ(elements<std::string_view>(inner[2]), std::vector<std::string_view>{"x"});
}

TEST_F(GgufMetadata, IntegersConvertWhenTheyFit) {
  const auto file = open(GgufWriter()
                             .key("wide", GgufType::u64, encode<std::uint64_t>(300))
                             .key("negative", GgufType::i8, encode<std::int8_t>(-1)));
  ASSERT_TRUE(succeeds(file));
  ASSERT_TRUE(succeeds(file->get<std::int16_t>("wide")));
  EXPECT_EQ(*file->get<std::int16_t>("wide"), 300);
  EXPECT_TRUE(fails(file->get<std::uint8_t>("wide"), StatusCode::invalid_argument,
                    {"key 'wide'", "300", "0 to 255"}));
  EXPECT_TRUE(fails(file->get<std::uint64_t>("negative"), StatusCode::invalid_argument, {"-1"}));
}

TEST_F(GgufMetadata, OtherKindsDoNotConvert) {
  const auto file = open(small_model().key("one", GgufType::u8, "\x01"));
  ASSERT_TRUE(succeeds(file));
  constexpr StatusCode code = StatusCode::invalid_argument;
  EXPECT_TRUE(fails(file->get<int>("general.name"), code, {"type string", "not an integer"}));
  EXPECT_TRUE(fails(file->get<bool>("one"), code, {"type u8", "not a boolean"}));
  EXPECT_TRUE(fails(file->get<float>("one"), code, {"not a float"}));
  EXPECT_TRUE(fails(file->get<std::string_view>("one"), code, {"not a string"}));
  EXPECT_TRUE(fails(file->get<GgufArray>("one"), code, {"not an array"}));
  EXPECT_TRUE(fails(file->get<int>("two"), StatusCode::not_found, {"no key 'two'"}));
}

}  // namespace
}  // namespace bitmill::test::metadata_test
