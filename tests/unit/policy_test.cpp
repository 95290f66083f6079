// SPDX-License-Identifier: GPL-2.0
#include "seeded.h"

#include <transport/client/policy.h>

#include <algorithm>
#include <vector>

namespace ibtrs::tests {
namespace {

using Candidates = std::vector<ibtrs_clt_candidate>;

Candidates any_paths(Seeded &random) {
    Candidates paths(random.below(17));
    for (ibtrs_clt_candidate &path : paths) {
        path.rank = random.one_in(3) ? IBTRS_CLT_NO_LINK : static_cast<__u32>(random.below(3));
        path.rtt_us = random.one_in(8) ? 0xffffffff / 4 : static_cast<__u32>(random.below(3000));
        path.load = static_cast<__u32>(random.below(4));
    }
    return paths;
}

int choose(ibtrs_clt_policy policy, const Candidates &paths, int last) {
    return ibtrs_clt_best_path(policy, paths.data(), static_cast<int>(paths.size()), last);
}

/// As architecture.md has it.
bool is_eligible(ibtrs_clt_policy policy, const ibtrs_clt_candidate &path, const Candidates &all) {
    return path.rank != IBTRS_CLT_NO_LINK && std::ranges::none_of(all, [&](const auto &other) {
               return other.rank < path.rank ||
                      (policy == IBTRS_CLT_MIN_LATENCY && other.rank == path.rank &&
                       path.rtt_us > 1.5 * other.rtt_us + 500);
           });
}

TEST(Policy, TakesTheLeastLoadedPathThatIsEligibleAndAlwaysOneIfAnyWorks) {
    Seeded random;
    for (int round = 0; round < 5000; ++round) {
        const auto policy = static_cast<ibtrs_clt_policy>(random.below(IBTRS_CLT_NR_POLICIES));
        const Candidates paths = any_paths(random);
        const int index = choose(policy, paths, static_cast<int>(random.below(16)));
        ASSERT_EQ(index < 0,
                  std::ranges::all_of(
                      paths, [](const auto &path) { return path.rank == IBTRS_CLT_NO_LINK; }));
        if (index < 0) {
            continue;
        }
        const ibtrs_clt_candidate &chosen = paths.at(static_cast<std::size_t>(index));
        ASSERT_TRUE(is_eligible(policy, chosen, paths));
        for (const ibtrs_clt_candidate &other : paths) {
            ASSERT_FALSE(policy != IBTRS_CLT_ROUND_ROBIN && is_eligible(policy, other, paths) &&
                         other.load < chosen.load);
        }
    }
}

TEST(Policy, EqualPathsTakeTurnsAndRoundRobinIgnoresLoad) {
    Seeded random;
    for (int round = 0; round < 1000; ++round) {
        const auto policy = static_cast<ibtrs_clt_policy>(random.below(IBTRS_CLT_NR_POLICIES));
        Candidates paths = any_paths(random);
        std::vector<int> expected;
        for (ibtrs_clt_candidate &path : paths) {
            path.load = policy == IBTRS_CLT_ROUND_ROBIN ? path.load : 2;
            expected.push_back(is_eligible(policy, path, paths) ? 3 : 0);
        }
        std::vector<int> times(paths.size());
        int last = 0;
        for (auto left = 3 * std::ranges::count(expected, 3); left > 0; --left) {
            last = choose(policy, paths, last);
            ++times.at(static_cast<std::size_t>(last));
        }
        ASSERT_EQ(times, expected);
    }
}

} // namespace
} // namespace ibtrs::tests
