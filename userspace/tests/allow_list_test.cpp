// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"

namespace ibtrs::tests {
namespace {

class AllowListEdits : public FakeHost {
protected:
    AllowListEdits() { populate(); }
};

TEST_F(AllowListEdits, EntriesAreAddedAndRemovedOneByOne) {
    EXPECT_EQ(text("export set vol0 --allow-add node --allow-add 2001:db8::/32"), "");
    EXPECT_EQ(text("export set vol0 --allow-remove 192.0.2.7"), "");
    EXPECT_THAT(writes, ElementsAre("allow 192.0.2.0/24,192.0.2.7/32,2001:db8::/32",
                                    "allow 192.0.2.0/24,2001:db8::/32"));
    expect_failure("export set vol0 --allow-remove node", Failure::not_found,
                   "does not list 192.0.2.7/32");
    expect_failure("export set vol0 --allow-remove 192.0.2.0/24,2001:db8::/32", Failure::invalid,
                   "is empty");
    expect_failure("export set vol0", Failure::invalid, "changes nothing");
    EXPECT_EQ(writes.size(), 2U);
}

TEST_F(AllowListEdits, ATypoNamesWhomItCutsOffAndADryRunOnlyThat) {
    EXPECT_THAT(text("export set vol0 --allow 192.0.3.0/24 --takeover never --dry-run"),
                HasSubstr("Would cut off client (store@0123abcd), at 192.0.2.2."));
    EXPECT_THAT(writes, IsEmpty());
    EXPECT_EQ(json("export set vol0 --allow 192.0.3.0/24").at("cut_off"), Json::parse(R"([{
        "session": "store@0123abcd", "peer_hostname": "client", "addresses": ["192.0.2.2"],
        "loses_export": true}])"));
    EXPECT_THAT(writes, ElementsAre("allow 192.0.3.0/24"));
}

TEST_F(AllowListEdits, NarrowingOneSaysThatTheSessionsOtherDisksLoseThePath) {
    tree.add_server_path("store@0123abcd", "198.51.100.2,198.51.100.1");
    EXPECT_THAT(text("export set vol0 --allow 192.0.2.2"),
                testing::MatchesRegex("Took .*198.51.100.2 .*all of that session's disks.\n"));
}

TEST_F(AllowListEdits, AClientThatIsAwayIsNamedOnlyIfTheListMayShrink) {
    tree.remove(served_folder + "/paths");
    tree.put("kernel/ibnbd_server/exports/vol0/allow", "192.0.2.2");
    EXPECT_EQ(text("export set vol0 --stall-timeout-s 5"), "");
    EXPECT_EQ(text("export set vol0 --allow-add node"), "");
    EXPECT_THAT(text("export set vol0 --allow node"), HasSubstr("store@0123abcd) has no path now"));
}

TEST_F(AllowListEdits, ApplyNamesWhomItWouldCutOff) {
    tree.put("config.json", R"({"version": 1, "exports": [
        {"name": "vol0", "device": "/dev/vda", "allow": "node"}]})");
    EXPECT_THAT(text("apply --dry-run " + tree.root() + "/config.json"),
                HasSubstr("which cuts off store@0123abcd"));
}

TEST_F(AllowListEdits, AnAddressWithBitsPastItsLengthIsWarnedOfWhereverItIsGiven) {
    tree.put("a.json", R"({"version": 1, "rds": {"allow": "192.0.2.2/2"}})");
    tree.put("b.json", R"({"version": 1, "exports": [
        {"name": "vol0", "device": "/dev/vda", "allow": ["node", "192.0.2.2/2"]}]})");
    const std::string apply = "apply --dry-run " + tree.root();
    for (const std::string &line :
         Strings{apply + "/a.json", apply + "/b.json", "export add a /dev/vdb --allow 192.0.2.2/2",
                 "export set vol0 --allow-add 192.0.2.2/2", "rds allow 192.0.2.2/2"}) {
        EXPECT_THAT(warning(line), HasSubstr("192.0.2.2/2 allows all of 192.0.0.0/2"));
    }
    EXPECT_EQ(text("export set vol0 --allow-remove 192.0.2.2/2"), "");
    EXPECT_THAT(doubts_about_networks({"any", "node,192.0.2.2/32,::/0,2001:db8::/32"}), IsEmpty());
    EXPECT_EQ(doubts_about_networks({"2001:db8::1/12"}).size(), 1U);
}

} // namespace
} // namespace ibtrs::tests
