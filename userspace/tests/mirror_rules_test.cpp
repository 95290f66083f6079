// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "mirror/pace.h"

namespace ibtrs::mirror {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

/// A letter for each member: a current leg, a stale one, or a witness. They are "a", "b" and so on.
Membership shaped(std::string_view shape) {
    Membership membership{
        .name = "db", .owner = 1, .size_bytes = 1 << 20, .chunk_bytes = 1 << 20, .members = {}};
    for (char name = 'a'; const char kind : shape) {
        membership.members.push_back({{name}, {name}, kind == 'w', kind == 'c'});
        ++name;
    }
    return membership;
}

std::vector<Wwids> quorums_of(const Membership &membership) {
    std::vector<Wwids> quorums;
    for (unsigned bits = 0; bits < 1U << membership.members.size(); ++bits) {
        Wwids some;
        for (unsigned bit = 1; const Member &member : membership.members) {
            if ((bits & std::exchange(bit, 2 * bit)) != 0) {
                some.insert(member.wwid);
            }
        }
        if (is_quorum(membership, some)) {
            quorums.push_back(some);
        }
    }
    return quorums;
}

TEST(MirrorRules, AQuorumIsAMajorityOrAllCurrentLegsOfAPair) {
    using All = std::vector<Wwids>;
    EXPECT_EQ(quorums_of(shaped("csw")),
              (All{{"a", "b"}, {"a", "c"}, {"b", "c"}, {"a", "b", "c"}}));
    EXPECT_EQ(quorums_of(shaped("cc")), (All{{"a", "b"}}));
    EXPECT_EQ(quorums_of(shaped("sc")), (All{{"b"}, {"a", "b"}}));
}

TEST(MirrorRules, AQuorumDuringAChangeIsOneBothBeforeAndAfterIt) {
    for (const std::string shape : {"cs", "csw", "ccw", "ccs", "ccws", "csws"}) {
        const Membership with = shaped(shape);
        const Membership without = shaped(shape.substr(0, shape.size() - 1));
        for (bool Member::*change : {&Member::joining, &Member::leaving}) {
            Membership changing = with;
            changing.members.back().*change = true;
            auto expected = quorums_of(with);
            std::erase_if(expected, [&](const Wwids &some) { return !is_quorum(without, some); });
            EXPECT_EQ(quorums_of(changing), expected) << shape;
        }
    }
}

TEST(MirrorRules, AProposalKeepsALegThatEveryUnconfirmedOneHas) {
    EXPECT_EQ(legs_to_propose({"b"}, {"a", "b"}), Wwids{"b"});
    EXPECT_EQ(legs_to_propose({"b"}, {"a"}), (Wwids{"a", "b"}));
    EXPECT_EQ(legs_to_propose({}, {"a", "b"}), (Wwids{"a", "b"}));
}

TEST(MirrorRules, AServerKnowsWhetherItIsNeeded) {
    const auto is_needed = [](const Membership &membership, const char *wwid) {
        return part_of(format_membership(membership), wwid)
            .value_or(MirrorPart{})
            .needed.has_value();
    };
    Membership membership = shaped("ccw");
    EXPECT_FALSE(is_needed(membership, "a") || is_needed(membership, "c"));
    membership.members[2].present = false;
    EXPECT_TRUE(is_needed(membership, "a"));
    EXPECT_FALSE(is_needed(membership, "c"));
    membership.owner = 0;
    EXPECT_FALSE(is_needed(membership, "a"));
    EXPECT_TRUE(is_needed(shaped("csw"), "a"));
    EXPECT_FALSE(is_needed(shaped("cc"), "a"));
    EXPECT_TRUE(part_of("{", "a").value_or(MirrorPart{}).needed);
}

/// Every later release must read this.
const std::string first_membership =
    R"({"block_bytes":512,"chunk_bytes":1048576,"compared_bytes":0,"id":7,"members":[)"
    R"({"current":true,"joining":false,"leaving":false,"name":"left/db","present":true,)"
    R"("witness":false,"wwid":"a"}],"name":"db","owner":9,"size_bytes":4194304,)"
    R"("stamp":4294967297,"timeout_ms":1000,"used":true,"version":1})";

TEST(MirrorRules, TheFirstFormatIsReadAndWrittenAlike) {
    const Membership membership = parse_membership(first_membership);
    EXPECT_EQ(membership.current(), Wwids{"a"});
    EXPECT_EQ(membership.stamp, next_epoch(0) + 1);
    EXPECT_EQ(format_membership(membership), first_membership);
}

TEST(MirrorRules, ARecordThatCannotBeUsedIsRefused) {
    const auto refusal_with = [](const std::string &from, const std::string &to) {
        std::string text = first_membership;
        return tests::error_of(
            [&] { parse_membership(text.replace(text.find(from), from.size(), to)); });
    };
    EXPECT_THAT(refusal_with(R"("version":1)", R"("version":2)"), HasSubstr("a later release"));
    EXPECT_THAT(refusal_with("1048576", "0"), HasSubstr("makes no sense"));
    EXPECT_THAT(refusal_with(R"(t":true)", R"(t":false)"), HasSubstr("makes no sense"));
    EXPECT_THAT(refusal_with(R"("id":7)", R"("id":"")"), HasSubstr("cannot be understood"));
}

TEST(MirrorPace, ACopyYieldsOnlyToABusyMirror) {
    Pace pace;
    const Clock::time_point start(1h);
    pace.limit({}, start);
    EXPECT_EQ(pace.limit({}, start + 100ms), std::nullopt);
    EXPECT_EQ(pace.limit({.sectors_moved = 160'000, .busy_ms = 900}, start + 1s), 10'000);
    EXPECT_EQ(pace.limit({.sectors_moved = 160'008, .busy_ms = 1800}, start + 2s), 1024);
    EXPECT_GT(pace.limit({.sectors_moved = 160'016, .busy_ms = 1900}, start + 3s), 1'000'000);

    EXPECT_EQ(pace.seconds_left({.progress = 0.25}, start), std::nullopt);
    EXPECT_EQ(pace.seconds_left({.progress = 0.5}, start + 10s), 20);
}

TEST(MirrorPace, PausesDoubleUpToFiveMinutesAndEndAfterACalm) {
    Backoff backoff;
    Clock::time_point now(1h);
    for (const int expected : {1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300}) {
        backoff.note_failure(now);
        EXPECT_EQ(backoff.seconds_left(now), expected);
        now += std::chrono::seconds(expected);
        EXPECT_TRUE(backoff.is_over(now));
    }
    backoff.note_failure(now + 11min);
    EXPECT_EQ(backoff.seconds_left(now + 11min), 1);
}

} // namespace
} // namespace ibtrs::mirror
