// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/address.h"
#include "random.h"

namespace ibtrs::tests {
namespace {

std::string path_text(const std::string &text) {
    return parse_path(text, resolve_known_host).text();
}

TEST(Addresses, EverySpellingGivesTheKernels) {
    EXPECT_EQ(path_text(" 192.0.2.1\r\n"), "ip:192.0.2.1");
    EXPECT_EQ(path_text("IP:192.0.2.2@192.0.2.1"), "ip:192.0.2.2,ip:192.0.2.1");
    EXPECT_EQ(path_text("2001:DB8:0:0::2 , ip:2001:db8::1"), "ip:2001:db8::2,ip:2001:db8::1");
    EXPECT_EQ(path_text("fe80::1%eth0"), "ip:fe80::1%eth0");
    EXPECT_EQ(path_text("gid:fe80:0000:0000:0000:0002:c903:0001:0002"), "gid:fe80::2:c903:1:2");
}

TEST(Addresses, APathHasOnePartition) {
    EXPECT_EQ(path_text("gid:fe80::1%0x800A"), "gid:fe80::1%800a");
    EXPECT_EQ(path_text("gid:fe80::2%1,gid:fe80::1"), "gid:fe80::2%8001,gid:fe80::1%8001");
    EXPECT_EQ(path_text("gid:fe80::2,gid:fe80::1%7fff"), "gid:fe80::2,gid:fe80::1");
    EXPECT_THAT(error_of([] { path_text("gid:fe80::2%1,gid:fe80::1%2"); }),
                HasSubstr("two P_Keys"));
    for (const std::string pkey : {"", "0", "8000", "10000", "-1", "ib0"}) {
        EXPECT_THAT(error_of([&] { path_text("gid:fe80::1%" + pkey); }),
                    HasSubstr("is not an address"));
    }
}

TEST(Addresses, AHostNameResolvesToTheFamilyOfTheOtherEnd) {
    EXPECT_EQ(path_text("store"), "ip:2001:db8::1");
    EXPECT_EQ(path_text("node,store"), "ip:192.0.2.7,ip:192.0.2.1");
    EXPECT_THAT(error_of([] { path_text("node,2001:db8::1"); }), HasSubstr("different kinds"));
    EXPECT_THAT(error_of([] { path_text("nobody"); }), HasSubstr("not_found: host nobody"));
}

TEST(Addresses, AMistypedOneIsNeverTakenForAHostName) {
    for (const char *text : {"", "192.0.2", "192.0.2.256", "010.0.0.1", "0x7f", "ip:store", "a b",
                             "192.0.2.1,", ",192.0.2.1", "192.0.2.1%eth0", "fe80::1%a b",
                             "192.0.2.1,192.0.2.2,192.0.2.3", "gid:192.0.2.1"}) {
        EXPECT_THAT(error_of([&] { path_text(text); }), HasSubstr("is not an address")) << text;
    }
}

TEST(Addresses, AnyPathSurvivesPrintingAndParsing) {
    Random random;
    for (int round = 0; round < 1000; ++round) {
        const auto family = static_cast<Address::Family>(random.below(3));
        const PathSpec path{random.chance() ? std::optional(random.address(family)) : std::nullopt,
                            random.address(family)};
        ASSERT_EQ(parse_path(path.text()), path) << path.text();
    }
}

TEST(Addresses, DamagedTextIsRefusedOrBecomesOneSafeWord) {
    Random random;
    for (int round = 0; round < 2000; ++round) {
        const std::string text = random.damaged(random.chance() ? "ip:192.0.2.2,ip:192.0.2.1"
                                                                : "fe80::2%eth0@ip:2001:db8::1");
        try {
            const std::string parsed = parse_path(text).text();
            ASSERT_THAT(parsed, testing::MatchesRegex("[-A-Za-z0-9_.:,%]+"));
            ASSERT_EQ(parse_path(parsed).text(), parsed);
        } catch (const Error &error) {
            ASSERT_EQ(error.failure, Failure::invalid);
        }
    }
}

TEST(AllowLists, BecomeNetworksWithoutRepeats) {
    EXPECT_THAT(parse_allow_list({"192.0.2.77/24, node", "store,192.0.2.0/24", "gid:fe80::9/64"},
                                 resolve_known_host),
                ElementsAre("192.0.2.0/24", "192.0.2.7/32", "2001:db8::1/128", "192.0.2.1/32",
                            "gid:fe80::/64"));
    EXPECT_THAT(parse_allow_list({"ANY"}), ElementsAre("any"));
}

TEST(AllowLists, RefuseWhatWouldAdmitMoreOrLessThanMeant) {
    const auto error = [](const Strings &list) {
        return error_of([&] { parse_allow_list(list); });
    };
    EXPECT_THAT(error({","}), HasSubstr("is empty"));
    EXPECT_THAT(error({"any,192.0.2.1"}), HasSubstr("mixes"));
    for (const char *entry : {"192.0.2.0/33", "192.0.2.0/", "192.0.2.0/-1", "::/129", "/8"}) {
        EXPECT_THAT(error({entry}), HasSubstr("is not a network")) << entry;
    }
    Strings hosts;
    while (hosts.size() < max_allow_entries) {
        hosts.push_back("192.0.2." + std::to_string(hosts.size()));
    }
    EXPECT_EQ(error(hosts), "no error");
    hosts.emplace_back("198.51.100.1");
    EXPECT_THAT(error(hosts), HasSubstr("limit: the allow-list has more than 64"));
}

TEST(AllowLists, ANetworkKeepsExactlyItsPrefix) {
    Random random;
    for (int round = 0; round < 300; ++round) {
        const Address address = random.address(static_cast<Address::Family>(random.below(3)));
        const std::size_t bits = random.below(address.size() * 8 + 1);
        const std::string entry =
            parse_allow_list({address.text() + "/" + std::to_string(bits)}).at(0);
        const Address network = parse_address(entry.substr(0, entry.find('/'))).value();
        for (std::size_t bit = 0; bit < address.size() * 8; ++bit) {
            const auto of = [&](const Address &any) {
                return any.bytes.at(bit / 8) >> (7 - bit % 8) & 1;
            };
            ASSERT_EQ(of(network), bit < bits ? of(address) : 0) << entry;
        }
    }
}

} // namespace
} // namespace ibtrs::tests
