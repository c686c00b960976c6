#include "bitmill/core/status.hpp"

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <type_traits>
#include <utility>

namespace bitmill::detail::status_test {
namespace {

TEST(Result, HoldsAValueOrAFailure) {
  EXPECT_EQ(*Result<int>(3), 3);
  EXPECT_TRUE(Result<int>(3).status().ok());
  const Result<int> failed = invalid_argument("got ", 288, " of ", "them");
  EXPECT_FALSE(failed.ok());
  EXPECT_EQ(failed.status().message(), "got 288 of them");
  EXPECT_FALSE(Result<int>(Status()).status().ok());
}

TEST(Result, ThatIsATemporaryGivesItsContentsByValue) {
  using Pointer = std::unique_ptr<int>;
  static_assert(std::is_same_v<decltype(*std::declval<Result<Pointer>>()), Pointer>);
  const Pointer& starred = *Result(std::make_unique<int>(3));
  const Pointer& named = Result(std::make_unique<int>(4)).value();
  const std::string text(100, 'a');  // too long to lie within the string
  const Status& status = Result<int>(invalid_argument(text)).status();
  const std::string& message = invalid_argument(text).message();
  EXPECT_EQ(*starred, 3);
  EXPECT_EQ(*named, 4);
  EXPECT_EQ(status.message(), text);
  EXPECT_EQ(message, text);
}

TEST(ResultDeathTest, TakingTheValueOfAFailureEndsTheProgramWithItsMessage) {
  const auto fail = [] { return Result<std::string>(invalid_argument("100% of ", 288, " rows")); };
  Result<std::string> failed = fail();
  const char* const said = "bitmill: a call that had to succeed has failed: 100% of 288 rows";
  EXPECT_DEATH_IF_SUPPORTED((void)*failed, said);
  EXPECT_DEATH_IF_SUPPORTED((void)*std::as_const(failed), said);
  EXPECT_DEATH_IF_SUPPORTED((void)*fail(), said);
  EXPECT_DEATH_IF_SUPPORTED((void)failed.value(), said);
  EXPECT_DEATH_IF_SUPPORTED((void)fail().value(), said);
  EXPECT_DEATH_IF_SUPPORTED(failed->clear(), said);
  EXPECT_DEATH_IF_SUPPORTED(failed.status().require(), said);
  Status().require();
}

}  // namespace
}  // namespace bitmill::detail::status_test
