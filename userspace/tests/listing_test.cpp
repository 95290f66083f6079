// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrsctl/units.h"
#include "random.h"

namespace ibtrs::tests {
namespace {

using Listing = FakeHost;

TEST_F(Listing, StatusIsATreeOfBothSides) {
    populate();
    tree.put(session_folder + "/state", "degraded");
    tree.put(second_path + "/state", "disconnected");
    tree.put(second_path + "/detail", "reconnecting: the peer is silent");
    unicode = true;
    EXPECT_EQ(text("status"), R"(Client
└─ session store            degraded      to server port 1234, min-latency
   ├─ path ip:192.0.2.1     connected     rxe0/1, rtt 120 us
   ├─ path ip:198.51.100.1  reconnecting  the peer is silent
   └─ device /dev/ibnbd0    running       export vol0, rw, 64.0 MiB
Server, on port 1234
├─ export vol0                        in use     /dev/vda, rw, 64.0 MiB
│  ├─ allows 192.0.2.0/24
│  └─ open rw in store@0123abcd
└─ session store@0123abcd             connected  from client
   └─ path ip:192.0.2.2@ip:192.0.2.1  connected  rxe0/1
)");
}

TEST_F(Listing, ColourAndUnicodeAppearOnlyWhenAskedFor) {
    populate();
    EXPECT_THAT(text("status"), testing::MatchesRegex("[ -~\n]+"));
    colour = true;
    EXPECT_THAT(text("status"), HasSubstr("\x1b[32mconnected\x1b[0m"));
    EXPECT_THAT(text("status --json"), Not(HasSubstr("\x1b")));
}

TEST_F(Listing, AHostWithNoModulesHasTheSameShape) {
    EXPECT_EQ(json("status"), Json::parse(R"({"kind": "status", "client_sessions": [],
        "devices": [], "listen_port": null, "server_sessions": [], "exports": [],
        "rds": null, "in_tree_rds": false, "server": null, "public_keys": [], "tcp_port": null,
        "mirrors": [], "pools": [], "warnings": []})"));
    EXPECT_THAT(text("status"), HasSubstr("No sessions"));
}

TEST_F(Listing, TablesLineUp) {
    populate();
    EXPECT_EQ(text("session list"),
              "SESSION         SIDE    STATE      PATHS  PROTOCOL  POLICY       PEER\n"
              "store           client  connected  2/2    native    min-latency  server\n"
              "store@0123abcd  server  connected  1/1    native    -            client\n");
    EXPECT_EQ(text("device list"),
              "DEVICE       SESSION  EXPORT  ACCESS      SIZE  TIMEOUT  STATE\n"
              "/dev/ibnbd0  store    vol0    rw      64.0 MiB    600 s  running\n");
    EXPECT_THAT(text("export list vol0"),
                testing::ContainsRegex("vol0 +/dev/vda +rw +64.0 MiB +1 +- +192.0.2.0/24\n"));
    EXPECT_THAT(text("path list store"),
                testing::ContainsRegex("ip:198.51.100.1 +connected +ip:198.51.100.2 +rxe0/1 +120"));
    EXPECT_THAT(text("session show store"), testing::ContainsRegex("max_io_size_bytes +131072\n"));
}

TEST_F(Listing, JsonHasNumbersAsNumbersAndUnitsInTheKeys) {
    populate();
    for (const char *name : {"ibnbd0", "/dev/ibnbd0", "store/vol0"}) {
        EXPECT_EQ(json(std::string("device list ") + name).at("devices"), Json::parse(R"([{
            "name": "ibnbd0", "node": "/dev/ibnbd0", "session": "store", "export": "vol0",
            "access": "rw", "state": "running", "failure": null, "size_bytes": 67108864,
            "wwid": null, "no_path_timeout_s": 600, "reason": null, "cause": "none",
            "stall_timeout_s": 30, "io_timeout_s": 0, "openers": 0}])"));
    }
}

TEST_F(Listing, AServerKnowsASessionByItsClientsName) {
    tree.add_server_session("db@00000001");
    tree.add_server_session("db@00000002");
    tree.add_server_session("web@00000003");
    EXPECT_EQ(json("session show db").at("server_sessions").size(), 2U);
    EXPECT_EQ(json("session show db@00000002").at("server_sessions").size(), 1U);
    expect_failure("path disconnect db 192.0.2.1", Failure::invalid, "is the name of several");
    expect_failure("session reconnect web", Failure::invalid, "only its client can");
}

TEST_F(Listing, AMissingObjectIsNamed) {
    populate();
    expect_failure("session show other", Failure::not_found, "session other does not exist");
    expect_failure("export list other", Failure::not_found, "export other does not exist");
    expect_failure("device list sda", Failure::not_found, "device sda does not exist");
    expect_failure("stats store 192.0.2.9", Failure::not_found, "store has no path 192.0.2.9");
}

TEST_F(Listing, APeersHostNameStaysText) {
    populate();
    const std::string strange = "a\"\\\x1b[2J\n\x7f\xc2\x9b{}";
    tree.put(served_folder + "/peer_hostname", strange);
    EXPECT_EQ(json("status")["server_sessions"][0]["peer_hostname"], strange);

    Random random;
    for (int round = 0; round < 10; ++round) {
        tree.put(served_folder + "/peer_hostname", strange + random.bytes(60));
        for (const char *line : {"status", "session list", "session show store@0123abcd"}) {
            const std::string shown = text(line);
            ASSERT_THAT(shown, testing::MatchesRegex("[ -~\n]+"));
            ASSERT_THAT(shown, HasSubstr(R"(a"\\x1b[2J\x0a\x7f\xc2\x9b{})"));
        }
        const std::string document = text("status --json");
        ASSERT_THAT(document, testing::MatchesRegex("[ -~\n]+"));
        ASSERT_TRUE(Json::accept(document));
    }
}

TEST(Units, NeverRoundUpToAWholeNextUnit) {
    using namespace ibtrsctl;
    EXPECT_EQ(format_bytes(1023), "1023 B");
    EXPECT_EQ(format_bytes(1536), "1.50 KiB");
    EXPECT_EQ(format_bytes((1 << 20) - 1), "1.00 MiB");
    EXPECT_EQ(format_count(999.9), "1.00k");
    EXPECT_EQ(format_count(9999), "10.0k");
    EXPECT_EQ(format_duration(67'108'864), "67.1 s");
    EXPECT_EQ(format_duration(std::nullopt), "-");
}

} // namespace
} // namespace ibtrs::tests
