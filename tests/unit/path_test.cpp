// SPDX-License-Identifier: GPL-2.0
#include "seeded.h"

#include <transport/client/path_table.h>

namespace ibtrs::tests {
namespace {

TEST(PathState, FollowsItsLinkAndItsOperatorThroughAnyEvents) {
    Seeded random;
    for (int round = 0; round < 2000; ++round) {
        ibtrs_clt_path_state state = IBTRS_CLT_CONNECTING;
        bool up = false, is_first_try = true, held_down = false, removed = false;
        for (int step = 0; step < 20; ++step) {
            const auto event = static_cast<ibtrs_clt_path_event>(random.below(IBTRS_CLT_NR_EVENTS));
            const ibtrs_clt_path_state next = ibtrs_clt_transition(state, event);
            // Any change but this one ends the link, so it must not be repeated.
            ASSERT_FALSE(up && next == IBTRS_CLT_CONNECTED);
            state = next != IBTRS_CLT_UNCHANGED ? next : state;

            removed |= event == IBTRS_CLT_ORDER_REMOVE;
            held_down = event == IBTRS_CLT_GAVE_UP || event == IBTRS_CLT_ORDER_DISCONNECT ||
                        (held_down && event != IBTRS_CLT_ORDER_RECONNECT);
            up = event == IBTRS_CLT_NOTHING ? up : event == IBTRS_CLT_LINK_UP && !held_down;
            is_first_try &= !up && !held_down;
            ASSERT_EQ(state, removed        ? IBTRS_CLT_REMOVING
                             : held_down    ? IBTRS_CLT_DISCONNECTED
                             : up           ? IBTRS_CLT_CONNECTED
                             : is_first_try ? IBTRS_CLT_CONNECTING
                                            : IBTRS_CLT_RECONNECTING);
        }
    }
}

TEST(PathState, GivesUpAfterExactlyTheAttemptsThatItWasAllowed) {
    EXPECT_EQ(ibtrs_clt_loss_event(0, 0), IBTRS_CLT_GAVE_UP);
    EXPECT_EQ(ibtrs_clt_loss_event(2, 3), IBTRS_CLT_LINK_LOST);
    EXPECT_EQ(ibtrs_clt_loss_event(3, 3), IBTRS_CLT_GAVE_UP);
    EXPECT_EQ(ibtrs_clt_loss_event(0xffffffff, -1), IBTRS_CLT_LINK_LOST);
}

TEST(PathState, PausesDoubleUpToTheLimitAndJitterByLessThanAQuarter) {
    Seeded random;
    for (int round = 0; round < 200; ++round) {
        const auto longest = static_cast<__u32>(random.between(100, 600'000));
        __u32 full = 100;
        for (__u32 retries = 0; retries < 70; ++retries, full = std::min(2 * full, longest)) {
            ASSERT_EQ(ibtrs_clt_pause_ms(retries, longest, 0), full);
            const __u32 pause =
                ibtrs_clt_pause_ms(retries, longest, static_cast<__u32>(random.below(1UL << 32)));
            ASSERT_TRUE(pause <= full && pause > full - full / 4) << pause;
        }
    }
    EXPECT_NE(ibtrs_clt_pause_ms(9, 2000, 1), ibtrs_clt_pause_ms(9, 2000, 2));
}

} // namespace
} // namespace ibtrs::tests
