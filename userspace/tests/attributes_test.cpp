// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/attributes.h"
#include "random.h"

#include <set>

namespace ibtrs::tests {
namespace {

std::string session_value(const char *file, const std::string &value) {
    return checked_value(attribute(Place::client_session, file), value, file);
}

TEST(Table, HasEachFileOnceInAKnownPlace) {
    std::set<std::pair<Place, std::string_view>> seen;
    for (const Attribute &row : attributes()) {
        EXPECT_TRUE(seen.emplace(row.place, row.file).second) << row.file;
        EXPECT_EQ(std::ranges::count(places(), row.place, &PlaceInfo::place), 1) << row.file;
        EXPECT_TRUE(row.meaning().ends_with('.')) << row.file;
    }
}

TEST(Table, EveryInitialValuePassesItsOwnCheck) {
    for (const Attribute &row : attributes()) {
        if (!row.initial.empty()) {
            EXPECT_EQ(checked_value(row, row.initial, row.file), row.initial);
        }
    }
}

TEST(Values, ANumberPassesExactlyWithinItsRange) {
    Random random;
    for (const Attribute &row : attributes()) {
        if (row.type != Type::integer || !row.range.bounded()) {
            continue;
        }
        const auto [least, most] = row.range;
        for (const std::int64_t number :
             {least - 1, least, most, most + 1, random.between(least - most, 2 * most)}) {
            const auto error = error_of([&] { checked_value(row, std::to_string(number), "it"); });
            EXPECT_EQ(error == "no error", number >= least && number <= most) << row.file << number;
        }
    }
}

TEST(Values, ARefusalSaysWhatIsAccepted) {
    for (const char *value : {"", "1.5", "1 2", "0x10", "1e2", "99999999999999999999", "ten"}) {
        EXPECT_THAT(error_of([&] { session_value("tos", value); }),
                    testing::EndsWith("Give a whole number from 0 to 255."));
    }
    EXPECT_THAT(error_of([] { session_value("mp_policy", "fast"); }),
                HasSubstr("round-robin (rr, 0), min-inflight (mi, 1) or min-latency (ml, 2)"));
}

TEST(Values, AChoiceTakesAliasesInAnyCase) {
    for (const char *value : {"Min-Inflight", " MI\r\n", "1"}) {
        EXPECT_EQ(session_value("mp_policy", value), "min-inflight");
    }
}

TEST(Values, ANameCannotCarryASecondOptionOrLeaveItsFolder) {
    EXPECT_EQ(checked_name(std::string(63, 'a'), "it"), std::string(63, 'a'));
    for (const std::string &name : Strings{"", "a allow=any", "a/b", "..", "-a", "a\nb", "\xc3\xa4",
                                           std::string(64, 'a'), std::string("a\0b", 3)}) {
        EXPECT_THAT(error_of([&] { checked_name(name, "it"); }), HasSubstr("invalid: it cannot"));
    }
    Random random;
    for (int round = 0; round < 1000; ++round) {
        try {
            ASSERT_THAT(checked_name(random.damaged("vol_0.a:b@c-d"), "it"),
                        testing::MatchesRegex("[A-Za-z0-9][-A-Za-z0-9_.:@]{0,62}"));
        } catch (const Error &error) {
            ASSERT_THAT(error.what(), testing::MatchesRegex("[ -~]+"));
        }
    }
}

} // namespace
} // namespace ibtrs::tests
