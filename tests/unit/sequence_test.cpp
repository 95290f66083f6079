// SPDX-License-Identifier: GPL-2.0
// Messages that move from link to link, while the old links still deliver what they have.
#include "seeded.h"

#include <transport/proto/sequence.h>

#include <deque>
#include <vector>

namespace ibtrs::tests {
namespace {

struct MessageWorld {
    struct Link {
        std::deque<__u64> messages;
        std::deque<__u64> acks;
    };

    bool streams = false;
    std::vector<Link> links{1};
    __u64 queued = 0, next = 1, sent = 0, acked = 0;
    __u64 received = 0, delivered = 0, reported = 0;

    void send() {
        for (; next <= queued && ibtrs_may_send_message(next, acked); ++next) {
            links.back().messages.push_back(next);
            sent = std::max(sent, next);
        }
    }

    /// The new link's first frame repeats the acknowledgment, as every frame does.
    void change_link() {
        links.emplace_back().acks.push_back(reported);
        next = acked + 1;
    }

    void receive(Link &link) {
        if (link.messages.empty()) {
            return;
        }
        const auto verdict = ibtrs_judge_message(link.messages.front(), received, delivered);
        ASSERT_NE(verdict, IBTRS_SEQUENCE_IMPOSSIBLE);
        if (verdict == IBTRS_SEQUENCE_NEW) {
            ASSERT_EQ(link.messages.front(), ++received) << "not once and in order";
            ASSERT_LE(received - delivered, __u64{IBTRS_MESSAGE_WINDOW});
        }
        link.messages.pop_front();
    }

    void deliver() {
        delivered = std::min(delivered + 1, received);
        if (ibtrs_ack_is_due(delivered, reported, streams)) {
            links.back().acks.push_back(reported = delivered);
        }
    }

    void take_ack(Link &link) {
        if (link.acks.empty()) {
            return;
        }
        const auto verdict = ibtrs_judge_ack(link.acks.front(), acked, sent);
        ASSERT_NE(verdict, IBTRS_SEQUENCE_IMPOSSIBLE);
        if (verdict == IBTRS_SEQUENCE_NEW) {
            ASSERT_GT(link.acks.front(), acked);
            acked = link.acks.front();
            next = std::max(next, acked + 1);
        }
        link.acks.pop_front();
    }
};

TEST(Sequence, EveryMessageArrivesOnceAndInOrderWithinTheWindow) {
    Seeded random;
    for (int round = 0; round < 100 && !HasFailure(); ++round) {
        MessageWorld world{.streams = random.chance()};
        const std::size_t slowness = 1 + random.below(10);
        for (int step = 0; step < 2000; ++step) {
            world.queued += random.below(2);
            if (random.one_in(300)) {
                world.change_link();
            }
            world.send();
            world.receive(world.links[random.below(world.links.size())]);
            if (random.one_in(slowness)) {
                world.deliver();
            }
            world.take_ack(world.links[random.below(world.links.size())]);
        }
        for (int step = 0; step < 2000; ++step) {
            world.send();
            world.receive(world.links.back());
            world.deliver();
            world.take_ack(world.links.back());
        }
        EXPECT_EQ(world.delivered, world.queued);
    }
}

TEST(Sequence, APeerThatSkipsOrInventsIsFoundOut) {
    EXPECT_EQ(ibtrs_judge_message(7, 5, 5), IBTRS_SEQUENCE_IMPOSSIBLE);
    EXPECT_EQ(ibtrs_judge_message(64, 63, 0), IBTRS_SEQUENCE_NEW);
    EXPECT_EQ(ibtrs_judge_message(65, 64, 0), IBTRS_SEQUENCE_IMPOSSIBLE);
    EXPECT_EQ(ibtrs_judge_ack(6, 2, 5), IBTRS_SEQUENCE_IMPOSSIBLE);
}

TEST(Sequence, MessagesInARingNeverOverlapAndAreRefusedOnlyWhenItIsNearlyFull) {
    constexpr long size = 1000;
    constexpr long largest = 100;
    Seeded random;
    std::deque<std::pair<long, long>> kept{{0, 10}}; // where each starts and ends
    long used = 10;
    for (int step = 0; step < 20000; ++step) {
        const long place =
            ibtrs_place_in_ring(kept.front().first, kept.back().second, size, largest);
        if (place < 0) {
            ASSERT_GT(used, size - 2 * largest);
        }
        if (place < 0 || (kept.size() > 1 && random.one_in(3))) {
            used -= kept.front().second - kept.front().first;
            kept.pop_front();
            continue;
        }
        ASSERT_LE(place + largest, size);
        for (const auto &[start, end] : kept) {
            ASSERT_TRUE(place + largest <= start || place >= end);
        }
        kept.emplace_back(place, place + random.between(1, largest));
        used += kept.back().second - place;
    }
}

} // namespace
} // namespace ibtrs::tests
