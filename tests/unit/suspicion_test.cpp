// SPDX-License-Identifier: GPL-2.0
#include "seeded.h"

#include <transport/client/suspicion.h>

namespace ibtrs::tests {
namespace {

constexpr __u32 tick_us = 16'000;
constexpr ibtrs_clt_tick witnessed{tick_us, 1'000'000, 100, 100, true, false};

/// How long the connection must stay silent to come to `trust`.
__u64 time_until(ibtrs_clt_suspicion &suspicion, ibtrs_clt_trust trust,
                 const ibtrs_clt_tick &tick = witnessed) {
    while (suspicion.trust < trust) {
        ibtrs_clt_accuse(&suspicion, &tick);
    }
    return suspicion.silent_us;
}

TEST(Suspicion, MeetsBothDeadlinesEvenIfTheSilenceBeganATickEarlier) {
    ibtrs_clt_suspicion suspicion{};
    EXPECT_EQ(time_until(suspicion, IBTRS_CLT_OVERDUE), tick_us);
    EXPECT_EQ(time_until(suspicion, IBTRS_CLT_SUSPECT) + tick_us, 64'000);
    EXPECT_EQ(time_until(suspicion, IBTRS_CLT_CONDEMNED) + tick_us, 288'000);
}

TEST(Suspicion, IgnoresAPauseOfAnyLengthAndTheMomentAfterIt) {
    ibtrs_clt_suspicion suspicion{};
    ibtrs_clt_tick alone = witnessed;
    alone.witnessed = false;
    for (int tick = 0; tick < 10'000; ++tick) {
        ibtrs_clt_accuse(&suspicion, &alone);
    }
    ibtrs_clt_accuse(&suspicion, &witnessed);
    EXPECT_EQ(suspicion.trust, IBTRS_CLT_OVERDUE);
}

TEST(Suspicion, AllowsTwoRoundTripsWhateverTheWitness) {
    Seeded random;
    for (int round = 0; round < 2000; ++round) {
        ibtrs_clt_suspicion suspicion{};
        const ibtrs_clt_tick tick{tick_us,
                                  static_cast<__u32>(random.between(50'000, 600'000'000)),
                                  static_cast<__u32>(random.below(500'000)),
                                  static_cast<__u32>(random.below(5'000'000)),
                                  true,
                                  false};
        ASSERT_GE(time_until(suspicion, IBTRS_CLT_SUSPECT, tick),
                  2 * tick.rtt_us + tick.timeout_us / 32);
    }
}

TEST(Suspicion, SoonStopsRaisingAlarmsOnALinkThatIsOnlySlow) {
    ibtrs_clt_suspicion suspicion{};
    int alarms = 0;
    for (int frame = 0; frame < 200; ++frame) {
        for (__u32 gap_us = 0; gap_us < 200'000; gap_us += tick_us) {
            ibtrs_clt_accuse(&suspicion, &witnessed);
        }
        ASSERT_LT(suspicion.trust, IBTRS_CLT_CONDEMNED);
        alarms += suspicion.trust == IBTRS_CLT_SUSPECT ? 1 : 0;
        ibtrs_clt_acquit(&suspicion);
    }
    EXPECT_EQ(alarms, 3);
}

TEST(Suspicion, CondemnsOnlyFromWhenFramesStopBeingDelivered) {
    ibtrs_clt_suspicion suspicion{};
    ibtrs_clt_tick delivered = witnessed;
    delivered.delivered = true;
    for (int tick = 0; tick < 50; ++tick) {
        ibtrs_clt_accuse(&suspicion, &delivered);
    }
    EXPECT_EQ(suspicion.trust, IBTRS_CLT_SUSPECT);
    EXPECT_EQ(time_until(suspicion, IBTRS_CLT_CONDEMNED), 50 * tick_us + 256'000);
}

TEST(Suspicion, IsAsQuickAsEverAfterACalmTime) {
    ibtrs_clt_suspicion suspicion{};
    const __u64 at_first = time_until(suspicion, IBTRS_CLT_SUSPECT);
    for (int alarm = 0; alarm < 100; ++alarm) {
        ibtrs_clt_acquit(&suspicion);
        ASSERT_LT(time_until(suspicion, IBTRS_CLT_SUSPECT), 1'100'000);
    }
    for (__u32 calm_us = 0; calm_us < 21'000'000; calm_us += tick_us) {
        ibtrs_clt_acquit(&suspicion);
    }
    EXPECT_EQ(time_until(suspicion, IBTRS_CLT_SUSPECT), at_first);
}

} // namespace
} // namespace ibtrs::tests
