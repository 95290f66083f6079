// SPDX-License-Identifier: GPL-2.0
// One slot, a client that moves from link to link, and a network that delays what it has sent.
#include "seeded.h"

#include <transport/server/slot_order.h>

#include <deque>
#include <map>
#include <vector>

struct ibtrs_conn {
    bool known_to_server = true;
};

namespace ibtrs::tests {
namespace {

class SlotWorld {
public:
    explicit SlotWorld(Seeded &random) : random_(random), lends_(random.chance()) {
        begin_request();
    }

    void take_any_step() {
        switch (random_.below(12)) {
        case 0:
            fail_over();
            break;
        case 1:
            forget(&conns_[random_.below(conns_.size())]);
            break;
        case 2:
        case 3:
        case 4:
            deliver();
            break;
        default:
            work();
        }
    }

    /// With no more faults, the client must get its answer.
    void settle() {
        const int before = answers;
        for (int steps = 0; answers == before; ++steps) {
            ASSERT_LT(steps, 1000) << "the client waits for ever";
            for (ibtrs_conn &conn : conns_) {
                if (&conn != &conns_.back() && steps == 0) {
                    forget(&conn);
                }
            }
            deliver();
            work();
        }
    }

    int answers = 0;

private:
    void send() {
        ++wire_.attempt;
        network_.push_back({&conns_.back(), wire_});
    }

    void begin_request(bool cancel = false) {
        ++wire_.sequence;
        wire_.attempt = 0;
        wire_.op = cancel ? IBTRS_OP_CANCEL : random_.one_in(4) ? IBTRS_OP_READ : IBTRS_OP_WRITE;
        wire_.size = cancel || random_.one_in(8) ? 0 : 4096;
        wire_.registered = wire_.size > 0 && random_.chance();
        send();
    }

    /// It may give the request up meanwhile. The new link may have another inline size.
    void fail_over() {
        conns_.emplace_back();
        if (wire_.op != IBTRS_OP_CANCEL && random_.one_in(4)) {
            begin_request(true);
            return;
        }
        wire_.registered = wire_.size > 0 && random_.chance();
        send();
    }

    void deliver() {
        if (network_.empty()) {
            return;
        }
        const auto chosen = network_.begin() + static_cast<long>(random_.below(network_.size()));
        const ibtrs_srv_attempt attempt = *chosen;
        network_.erase(chosen);
        if (!attempt.conn->known_to_server) {
            return;
        }
        ibtrs_conn *displaced = nullptr;
        const auto arrival = ibtrs_slot_arrive(&slot_, &attempt, &displaced);
        EXPECT_NE(arrival, IBTRS_SLOT_DIFFERS);
        EXPECT_NE(displaced, &conns_.back()) << "the attempt that is awaited was dropped";
        if (arrival == IBTRS_SLOT_BEGINS) {
            begin(!attempt.wire.registered && !random_.one_in(4));
        }
    }

    void begin(bool has_data) {
        has_data_ = has_data || slot_.now.wire.op != IBTRS_OP_WRITE || slot_.now.wire.size == 0;
        status_ = 0;
        take(ibtrs_slot_begin(&slot_, has_data, lends_));
    }

    void take(ibtrs_slot_step step) {
        step_ = step;
        if (step == IBTRS_SLOT_MOVE_ON) {
            move_on();
        }
    }

    void move_on() {
        if (ibtrs_slot_move_on(&slot_)) {
            begin(false);
        }
    }

    void forget(ibtrs_conn *conn) {
        conn->known_to_server = false;
        if (slot_.next.conn == conn) {
            slot_.next.conn = nullptr;
        }
        if (slot_.now.conn == conn) {
            slot_.now.conn = nullptr;
            if (ibtrs_slot_is_held(&slot_)) {
                move_on();
            }
        }
        if (conn == &conns_.back()) {
            fail_over();
        }
    }

    /// Whoever has the slot is done with it.
    void work() {
        if (ibtrs_slot_is_recalled(&slot_) && random_.chance()) {
            move_on();
        } else if (slot_.state == IBTRS_SRV_REPLYING) {
            reply();
        } else if (slot_.state == IBTRS_SRV_FETCHING && !lends_) {
            has_data_ = true;
            take(ibtrs_slot_fetched(&slot_));
        } else if (slot_.state == IBTRS_SRV_FETCHING) {
            run();
        } else if (slot_.state == IBTRS_SRV_RUNNING && (has_data_ || !lends_)) {
            EXPECT_TRUE(has_data_) << "a write ran without its data";
            run();
        } else if (slot_.state != IBTRS_SRV_IDLE) {
            take(ibtrs_slot_prepared(&slot_));
            EXPECT_TRUE(slot_.state != IBTRS_SRV_FETCHING || slot_.now.wire.registered);
        }
    }

    void run() {
        const __u64 sequence = slot_.now.wire.sequence;
        status_ = -static_cast<int>(random_.below(100));
        if (slot_.now.wire.op == IBTRS_OP_WRITE) {
            EXPECT_TRUE(written_.empty() || written_.rbegin()->first < sequence)
                << "a write ran twice, or after a later one";
            EXPECT_GT(sequence, last_answered_) << "a write ran after a later answer";
            written_[sequence] = status_;
        }
        take(ibtrs_slot_ended(&slot_, status_));
    }

    void reply() {
        const ibtrs_srv_attempt answered = slot_.now;
        const bool asks_for_data = step_ == IBTRS_SLOT_ASK_FOR_DATA;
        const int status = step_ == IBTRS_SLOT_REPEAT_REPLY ? slot_.written_status : status_;
        ASSERT_NE(answered.conn, nullptr);
        move_on();
        if (answered.conn != &conns_.back()) {
            return;
        }
        EXPECT_EQ(answered.wire.sequence, wire_.sequence);
        EXPECT_EQ(answered.wire.attempt, wire_.attempt);
        if (asks_for_data) {
            EXPECT_FALSE(wire_.registered);
            wire_.registered = true;
            send();
            return;
        }
        if (wire_.op == IBTRS_OP_WRITE) {
            ASSERT_TRUE(written_.contains(wire_.sequence)) << "a write was answered and not run";
            EXPECT_EQ(status, written_[wire_.sequence]);
        }
        last_answered_ = wire_.sequence;
        ++answers;
        begin_request();
    }

    Seeded &random_;
    bool lends_;
    std::deque<ibtrs_conn> conns_{1}; ///< the client uses the last
    ibtrs_request wire_{};
    __u64 last_answered_ = 0;
    std::vector<ibtrs_srv_attempt> network_;

    ibtrs_slot_order slot_{};
    ibtrs_slot_step step_{};
    bool has_data_ = false;
    int status_ = 0;
    std::map<__u64, int> written_;
};

TEST(Slot, AWriteRunsOnceAndInOrderAndIsAnsweredWithItsOwnResult) {
    Seeded random;
    for (int round = 0; round < 1000 && !HasFailure(); ++round) {
        SlotWorld world(random);
        for (int step = 0; step < 300; ++step) {
            world.take_any_step();
        }
        world.settle();
    }
}

TEST(Slot, ARepeatMustBeTheSameRequest) {
    ibtrs_conn conn;
    ibtrs_conn *displaced = nullptr;
    ibtrs_slot_order slot{};
    ibtrs_srv_attempt attempt{&conn, {}};
    attempt.wire.sequence = attempt.wire.attempt = 1;
    attempt.wire.op = IBTRS_OP_READ;
    ASSERT_EQ(ibtrs_slot_arrive(&slot, &attempt, &displaced), IBTRS_SLOT_BEGINS);
    ASSERT_EQ(ibtrs_slot_begin(&slot, false, false), IBTRS_SLOT_DISPATCH);
    EXPECT_EQ(ibtrs_slot_arrive(&slot, &attempt, &displaced), IBTRS_SLOT_STALE);
    attempt.wire.attempt = 2;
    attempt.wire.size = 512;
    EXPECT_EQ(ibtrs_slot_arrive(&slot, &attempt, &displaced), IBTRS_SLOT_DIFFERS);
}

} // namespace
} // namespace ibtrs::tests
