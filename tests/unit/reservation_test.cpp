// SPDX-License-Identifier: GPL-2.0
// Hosts change the reservations at random. A guest test holds the same rules against LIO's.
#include "seeded.h"

#include <block/server/reservation_rules.h>
#include <wire/ownership.h>

#include <string>

namespace ibtrs::tests {
namespace {

constexpr __u64 nr_hosts = 4;

std::string stored(const ibnbd_reservations &all) {
    std::string bytes(IBNBD_RECORD_SLOT_SIZE - 4, '\0');
    ibnbd_ownership ownership{};
    ownership.reservations = all;
    auto out = ibtrs_cursor(bytes.data(), bytes.size());
    ibnbd_put_ownership(&out, &ownership);
    EXPECT_FALSE(out.overrun);
    return bytes;
}

ibnbd_reservations after_restart(const ibnbd_reservations &all) {
    std::string bytes = stored(all);
    ibnbd_ownership ownership{};
    auto in = ibtrs_cursor(bytes.data(), bytes.size());
    EXPECT_EQ(ibnbd_get_ownership(&in, &ownership), 0);
    return ownership.reservations;
}

void expect_sound(const ibnbd_reservations &all) {
    int holders = 0;
    for (__u64 host = 0; host <= nr_hosts; ++host) {
        const bool holds = ibnbd_pr_holds(&all, host);
        const bool is_registered = ibnbd_pr_key_of(&all, host) != 0;
        holders += holds ? 1 : 0;
        EXPECT_EQ(ibnbd_pr_rights_of(&all, host) == IBNBD_MAY_WRITE,
                  all.type == IBNBD_PR_NONE || holds ||
                      (is_registered && all.type > IBNBD_PR_EXCLUSIVE_ACCESS));
    }
    EXPECT_EQ(holders, all.type == IBNBD_PR_NONE ? 0 : ibnbd_pr_all_hold(all.type) ? all.count : 1);
    EXPECT_TRUE(all.type == IBNBD_PR_NONE || all.count > 0);
}

TEST(Reservations, KeepAHolderAndBarWhoeverIsPreempted) {
    Seeded random;
    ibnbd_reservations all{};
    int takeovers = 0;
    for (int step = 0; step < 20000 && !testing::Test::HasFailure(); ++step) {
        const __u64 host = 1 + random.below(nr_hosts);
        const ibnbd_pr_change change{
            static_cast<__u16>(random.below(8)),
            static_cast<__u16>(random.below(IBNBD_NR_PR_TYPES)),
            random.one_in(8) ? random.below(4) : ibnbd_pr_key_of(&all, host), random.below(4)};
        const ibnbd_reservations before = all;
        if (ibnbd_pr_apply(&all, host, &change) != 0) {
            EXPECT_EQ(stored(all), stored(before));
        } else if (change.action == IBNBD_PR_PREEMPT && before.holder != 0 &&
                   before.holder != host &&
                   change.other_key == ibnbd_pr_key_of(&before, before.holder)) {
            ++takeovers;
            EXPECT_TRUE(ibnbd_pr_holds(&all, host));
            EXPECT_NE(ibnbd_pr_rights_of(&all, before.holder), IBNBD_MAY_WRITE);
        }
        all = random.one_in(16) ? after_restart(all) : all;
        expect_sound(all);
    }
    EXPECT_GT(takeovers, 0);
}

TEST(Reservations, OfAllRegistrantsOutlastTheFirstAndGoToWhoeverPreemptsAll) {
    ibnbd_reservations all{};
    const auto apply = [&](__u64 host, const ibnbd_pr_change &change) {
        EXPECT_EQ(ibnbd_pr_apply(&all, host, &change), 0);
    };
    for (__u64 host = 1; host <= 3; ++host) {
        apply(host, {IBNBD_PR_REGISTER, 0, 0, host});
    }
    apply(1, {IBNBD_PR_RESERVE, IBNBD_PR_WRITE_EXCLUSIVE_ALL_REGS, 1, 0});
    apply(2, {IBNBD_PR_PREEMPT, IBNBD_PR_EXCLUSIVE_ACCESS, 2, 1});
    EXPECT_EQ(ibnbd_pr_rights_of(&all, 1), IBNBD_MAY_READ);
    EXPECT_TRUE(ibnbd_pr_holds(&all, 3));
    apply(3, {IBNBD_PR_PREEMPT, IBNBD_PR_EXCLUSIVE_ACCESS, 3, 0});
    EXPECT_EQ(all.count, 1);
    EXPECT_EQ(all.holder, 3);
    EXPECT_EQ(ibnbd_pr_rights_of(&all, 2), IBNBD_MAY_NOTHING);
}

TEST(Reservations, TakeAsManyRegistrantsAsARecordHolds) {
    ibnbd_reservations all{};
    const ibnbd_pr_change registration{IBNBD_PR_REGISTER, 0, 0, 7};
    EXPECT_EQ(stored(all)[8], IBNBD_RECORD_PLAIN);
    for (__u64 host = 1; host <= IBNBD_MAX_REGISTRANTS; ++host) {
        ASSERT_EQ(ibnbd_pr_apply(&all, host, &registration), 0);
    }
    EXPECT_EQ(ibnbd_pr_apply(&all, 99, &registration), -ENOSPC);
    EXPECT_EQ(stored(all)[8], IBNBD_RECORD_RESERVED);
    EXPECT_EQ(after_restart(all).registrants[IBNBD_MAX_REGISTRANTS - 1].key, 7);
}

} // namespace
} // namespace ibtrs::tests
