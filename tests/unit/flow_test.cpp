// SPDX-License-Identifier: GPL-2.0
// Two ends of a connection, whose frames arrive and complete at any time.
#include "seeded.h"

#include <transport/proto/flow.h>

#include <algorithm>
#include <array>
#include <deque>

namespace ibtrs::tests {
namespace {

struct FlowFrame {
    __u32 number;
    __u32 granted;
    bool has_records;
    bool signalled;
};

/// It has no heartbeat, so whatever it sends follows from the rules alone.
struct FlowEnd {
    ibtrs_flow flow{};
    __u32 posted = 0;
    __u32 completed = 0;
    int to_send = 0;
    int received = 0;
    std::deque<FlowFrame> travelling;
    std::deque<FlowFrame> unpolled; ///< in this end's receive buffers
    std::deque<__u32> completions;  ///< of signalled frames that have arrived

    __u32 uncompleted() const { return posted - completed; }

    void flush() {
        for (;;) {
            const bool records = to_send > 0 && ibtrs_flow_allows_records(&flow, uncompleted());
            if (!records &&
                !(ibtrs_flow_grant_due(&flow) && ibtrs_flow_allows_empty(&flow, uncompleted()))) {
                return;
            }
            ASSERT_LT(travelling.size(), flow.send_frames) << "a buffer in use was overwritten";
            ASSERT_LT(uncompleted(), ibtrs_flow_max_uncompleted(&flow)) << "the queue overflowed";
            to_send -= records ? 1 : 0;
            const __u32 granted = ibtrs_flow_spend(&flow);
            const bool signalled =
                ibtrs_flow_signals(&flow, uncompleted() + 1, records ? 4096 : 16, false);
            travelling.push_back({posted++, granted, records, signalled});
        }
    }

    /// A commit may leave its work for the next poll.
    void commit() {
        ++to_send;
        if (!ibtrs_flow_is_busy(&flow, uncompleted())) {
            flush();
            return;
        }
        EXPECT_TRUE(!completions.empty() || std::ranges::any_of(travelling, &FlowFrame::signalled))
            << "no poll is to come";
    }

    bool poll(bool completes) {
        const bool had_work = !unpolled.empty() || (completes && !completions.empty());
        if (!had_work) {
            return false;
        }
        if (completes && !completions.empty()) {
            completed = completions.front() + 1;
            completions.pop_front();
        }
        __u32 granted = 0;
        for (const FlowFrame &frame : unpolled) {
            granted += frame.granted;
            received += frame.has_records ? 1 : 0;
        }
        EXPECT_STREQ(ibtrs_flow_receive(&flow, static_cast<__u32>(unpolled.size()), granted),
                     nullptr);
        unpolled.clear();
        flush();
        return true;
    }

    bool deliver_to(FlowEnd &peer) {
        if (travelling.empty()) {
            return false;
        }
        EXPECT_LT(peer.unpolled.size(), peer.flow.recv_frames) << "no buffer was posted";
        peer.unpolled.push_back(travelling.front());
        if (travelling.front().signalled) {
            completions.push_back(travelling.front().number);
        }
        travelling.pop_front();
        return true;
    }
};

std::array<FlowEnd, 2> connected_ends(Seeded &random) {
    std::array<FlowEnd, 2> ends;
    for (FlowEnd &end : ends) {
        end.flow.recv_frames = static_cast<__u32>(random.between(4, 13));
        end.flow.send_frames = static_cast<__u32>(random.between(4, 13));
        end.flow.max_unsignalled_frames = static_cast<__u32>(random.below(40));
        end.flow.max_unsignalled_bytes = random.chance() ? 8192 : 1U << 18;
        end.flow.peer_credits = end.flow.recv_frames;
        // The counters wrap.
        end.posted = end.completed = 0U - static_cast<__u32>(random.below(50));
    }
    ends[0].flow.credits = ends[0].flow.max_credits = ends[1].flow.recv_frames;
    ends[1].flow.credits = ends[1].flow.max_credits = ends[0].flow.recv_frames;
    return ends;
}

TEST(Flow, EveryRecordArrivesWithinTheBuffersAndThenBothEndsFallSilent) {
    Seeded random;
    for (int round = 0; round < 500 && !HasFailure(); ++round) {
        auto ends = connected_ends(random);
        std::array<int, 2> committed{};
        const std::size_t lateness = 1 + random.below(30);
        for (auto steps = random.below(600); steps > 0; --steps) {
            const std::size_t side = random.below(2);
            if (const auto action = random.below(3); action == 0) {
                ends[side].commit();
                ++committed[side];
            } else if (action == 1) {
                ends[side].deliver_to(ends[1 - side]);
            } else {
                ends[side].poll(random.one_in(lateness));
            }
        }
        for (int steps = 0; ends[0].deliver_to(ends[1]) || ends[1].deliver_to(ends[0]) ||
                            ends[0].poll(true) || ends[1].poll(true);
             ++steps) {
            ASSERT_LT(steps, 5000) << "grants answer grants for ever";
        }
        EXPECT_EQ(ends[1].received, committed[0]);
        EXPECT_EQ(ends[0].received, committed[1]);
    }
}

TEST(Flow, APeerThatMiscountsIsFoundOut) {
    ibtrs_flow flow{};
    flow.peer_credits = 4;
    flow.max_credits = 4;
    flow.credits = 3;
    EXPECT_STREQ(ibtrs_flow_receive(&flow, 5, 0), "a frame was sent without a credit");
    EXPECT_STREQ(ibtrs_flow_receive(&flow, 1, 2), "more credits were granted than were spent");
    EXPECT_STREQ(ibtrs_flow_receive(&flow, 4, 1), nullptr);
}

TEST(Flow, TheLastCreditGoesOnlyToAFrameThatGrants) {
    ibtrs_flow flow{};
    flow.send_frames = 8;
    flow.max_credits = 4;
    flow.credits = 1;
    EXPECT_FALSE(ibtrs_flow_allows_empty(&flow, 0));
    flow.to_grant = 1;
    EXPECT_TRUE(ibtrs_flow_allows_empty(&flow, 0));
    EXPECT_FALSE(ibtrs_flow_allows_records(&flow, 0));
}

} // namespace
} // namespace ibtrs::tests
