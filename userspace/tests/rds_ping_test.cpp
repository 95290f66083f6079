// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"

#include <poll.h>

#include <csignal>

namespace ibtrs::tests {
namespace {

class RdsPinging : public FakeHost {
protected:
    RdsPinging() {
        tree.load_rds();
        adjust = [this](System &host) {
            host.find_route = [](const PathSpec &) {
                return Route{"eth0", parse_address("192.0.2.2"), {}};
            };
            host.ping_rds = [this](const RdsPair &pair, std::chrono::nanoseconds timeout,
                                   int stop) {
                pinged.push_back(pair.text());
                patience = timeout;
                return answer(stop);
            };
        };
    }

    std::deque<std::optional<std::chrono::microseconds>> answers;
    Strings pinged;
    std::chrono::nanoseconds patience{};

    static constexpr std::chrono::microseconds us{1};

private:
    /// Once the answers run out, the user presses Ctrl-C.
    std::optional<std::chrono::nanoseconds> answer(int stop) {
        if (answers.empty()) {
            ::raise(SIGINT);
            pollfd stopped{stop, POLLIN, 0};
            EXPECT_EQ(::poll(&stopped, 1, 0), 1);
            return std::nullopt;
        }
        const auto next = answers.front();
        answers.pop_front();
        return next;
    }
};

TEST_F(RdsPinging, PrintsEachAnswerAndSumsUp) {
    answers = {100 * us, std::nullopt, 2900 * us};
    EXPECT_EQ(text("rds ping 192.0.2.1 --count 3 --interval 0 --timeout 0.25"),
              "192.0.2.1 from 192.0.2.2: ping 1: 100 us\n"
              "192.0.2.1 from 192.0.2.2: ping 2: no answer\n"
              "192.0.2.1 from 192.0.2.2: ping 3: 2.90 ms\n"
              "3 sent, 2 answered, 33% lost\n"
              "round trip: min 100 us, mean 1.50 ms, max 2.90 ms\n");
    EXPECT_EQ(patience, 250'000 * us);
}

TEST_F(RdsPinging, FailsOnlyIfNothingIsAnswered) {
    answers = {std::nullopt, std::nullopt};
    EXPECT_EQ(json("rds ping store --local node --count 2 --interval 0", 1), Json::parse(R"({
        "kind": "rds_ping", "local_addr": "ip:192.0.2.7", "peer_addr": "ip:192.0.2.1", "sent": 2,
        "answered": 0, "min_us": null, "mean_us": null, "max_us": null, "rtts_us": [null, null],
        "warnings": []})"));
}

TEST_F(RdsPinging, GoesOnUntilAnInterruptAndStillSumsUp) {
    answers = {7 * us, 9 * us};
    EXPECT_EQ(json("rds ping 192.0.2.1 --interval 0").at("rtts_us"), Json::parse("[7, 9, null]"));
}

TEST_F(RdsPinging, KeepsItsIntervalButDoesNotWaitAfterTheLast) {
    answers = {us, us, us};
    const auto start = std::chrono::steady_clock::now();
    text("rds ping 192.0.2.1 --count 2 --interval 0.05");
    EXPECT_GE(std::chrono::steady_clock::now() - start, 50'000 * us);
    text("rds ping 192.0.2.1 --count 1 --interval 1000000");
}

TEST_F(RdsPinging, SendsNothingWithAWrongArgumentOrWithoutTheModule) {
    expect_failure("rds ping 192.0.2.1 --count 0", Failure::invalid, "--count cannot be");
    expect_failure("rds ping 192.0.2.1 --timeout 0", Failure::invalid, "--timeout cannot be");
    expect_failure("rds ping 192.0.2.1 --interval soon", Failure::invalid, "--interval cannot be");
    expect_failure("rds ping nobody", Failure::not_found, "host nobody");
    tree.put("module/ibtrs_rds/initstate", "going");
    expect_failure("rds ping 192.0.2.1", Failure::no_module, "ibtrs_rds is not loaded");
    adjust = nullptr;
    expect_failure("rds ping 192.0.2.1", Failure::unsupported, "running kernel only");
    EXPECT_THAT(pinged, IsEmpty());
    EXPECT_THAT(loaded, IsEmpty());
}

} // namespace
} // namespace ibtrs::tests
