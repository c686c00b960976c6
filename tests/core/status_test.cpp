#include "bitmill/core/status.hpp"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace bitmill::detail::status_test
