// Many threads, by counting. One thread plays them all, as if each item took the same time.

#include "bitmill/cpu/platform/teams.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "bitmill/cpu/driver/job.hpp"
#include "bitmill/cpu/tuning/families.hpp"
#include "support/random_data.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::detail::teams_test {
namespace {

struct Tally {
  std::vector<int> visits;        // of each item
  std::vector<std::size_t> done;  // by each thread
  std::size_t most_claims = 0;    // from any one share
  std::size_t most_writers = 0;   // to any one share
};

/// The next claim goes to the thread that has done least. `absent` threads at the end never come.
Tally play(std::size_t items, std::size_t threads, std::size_t absent = 0) {
  std::vector<Share> shares(teams_for(threads));
  const Teams teams(shares.data(), threads);
  teams.open(items);
  Tally tally{std::vector<int>(items), std::vector<std::size_t>(threads - absent)};
  std::map<const Share*, std::multiset<std::size_t>> claimants;
  while (!teams.are_finished()) {
    const auto thread = static_cast<std::size_t>(
        std::min_element(tally.done.begin(), tally.done.end()) - tally.done.begin());
    std::size_t emptied = 0;
    while (!teams.share_of(thread, emptied).has_unclaimed()) ++emptied;
    Share& share = teams.share_of(thread, emptied);
    const Range claim = share.claim().value_or(Range{});
    for (std::size_t item = claim.begin; item < claim.end; ++item) ++tally.visits[item];
    tally.done[thread] += claim.size();
    share.finish(claim.size());
    claimants[&share].insert(thread);
  }
  for (const auto& [share, all] : claimants) {
    tally.most_claims = std::max(tally.most_claims, all.size());
    tally.most_writers = std::max(tally.most_writers, std::set(all.begin(), all.end()).size());
  }
  return tally;
}

template <class Weights>
std::size_t items_of(const Weights& w, std::size_t m, std::size_t side, std::size_t threads) {
  std::vector<float> x(m * side), y(m * side);
  const AnyInput input(MatrixView<const float>{x.data(), m, side});
  const Projection projection{w, MatrixView<float>{y.data(), m, side}};
  const MatmulOptions options{Activations::int8, 0, TernaryKernel::dense};
  Job job;
  EXPECT_TRUE(
      support::succeeded(job.check({ViewAccess::view(input), {&projection, 1}, nullptr, options},
                                   supported_isas().back(), host_tuning(), threads)));
  Buffer workspace;
  EXPECT_TRUE(support::succeeded(workspace.reserve(job.workspace_bytes())));
  return job.plan(workspace.data());
}

TEST(Teams, Of128ThreadsHaveBalancedWorkAndFewSharedWrites) {
  constexpr std::size_t side = 2048, threads = 128;
  const auto bytes = support::random_weights(Format::Q4_0, side, side, 1);
  const WeightsView in_place{Format::Q4_0, bytes, side, side};
  const auto packed = pack(in_place);
  const auto values = support::random_floats(side * side, 2);
  const auto trits = TernaryWeights::quantize({values.data(), side, side});
  for (const std::size_t m : {1U, 8U, 128U, 512U}) {
    for (const std::size_t items :
         {items_of(in_place, m, side, threads), items_of(*packed, m, side, threads),
          items_of(*trits, m, side, threads)}) {
      SCOPED_TRACE(testing::Message() << "M = " << m << ", " << items << " items");
      const Tally tally = play(items, threads);
      EXPECT_EQ(tally.visits, std::vector<int>(items, 1));
      EXPECT_GE(items, threads);
      EXPECT_EQ(tally.done, std::vector<std::size_t>(threads, items / threads));
      EXPECT_EQ(tally.most_writers, team_size);
      EXPECT_LE(tally.most_claims, 4 * team_size);
    }
  }
}

TEST(Teams, TakeOverTheSharesOfThreadsThatNeverCome) {
  for (const std::size_t items : {1U, 100U, 1000U}) {
    for (const std::size_t absent : {1U, 9U, 34U}) {
      const Tally tally = play(items, 35, absent);
      EXPECT_EQ(tally.visits, std::vector<int>(items, 1));
    }
  }
}

TEST(Teams, ClaimFarLessOftenThanThereAreItems) {
  EXPECT_LT(play(100'000, 128).most_claims, 16 * team_size);
}

}  // namespace
}  // namespace bitmill::detail::teams_test
