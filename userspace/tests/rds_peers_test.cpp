// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/rds_pair.h"

#include <fmt/format.h>

#include <cerrno>

namespace ibtrs::tests {
namespace {

class RdsPeers : public FakeHost {
protected:
    RdsPeers() {
        adjust = [](System &host) {
            host.find_route = [](const PathSpec &path) -> std::optional<Route> {
                const std::string to = path.destination.bare();
                const char *source = to.starts_with("fe80") ? "fe80::2" : "192.0.2.2";
                if (!to.starts_with("192.0.2.") && !to.starts_with("fe80")) {
                    return std::nullopt;
                }
                return Route{"eth0", parse_address(source), {}};
            };
        };
    }
};

TEST_F(RdsPeers, AreListedAndShownInTheStatus) {
    populate_rds();
    tree.add_rds_peer("ip:2001:db8::2@ip:2001:db8::1");
    EXPECT_EQ(
        text("rds peers 192.0.2.1"),
        "LOCAL         PEER          STATE      ROLE    SESSION                  FURTHER PATHS\n"
        "ip:192.0.2.2  ip:192.0.2.1  connected  client  rds-192.0.2.2-192.0.2.1  "
        "ip:198.51.100.2,ip:198.51.100.1\n");
    EXPECT_EQ(json("rds peers store").at("peers").size(), 2U);
    EXPECT_EQ(json("rds peers --local 2001:db8::2").at("peers"), Json::parse(R"([{
        "name": "ip:2001:db8::2@ip:2001:db8::1", "local_addr": "ip:2001:db8::2", "paths": [],
        "peer_addr": "ip:2001:db8::1", "state": "idle", "role": "none", "session": null}])"));
    expect_failure("rds peers node", Failure::not_found, "RDS peer node is not known");
    EXPECT_THAT(text("status"), testing::EndsWith(R"(RDS, on port 1236
|- allows any
|- peer ip:192.0.2.2@ip:192.0.2.1      connected  client of rds-192.0.2.2-192.0.2.1
|  `- further path ip:198.51.100.2,ip:198.51.100.1
`- peer ip:2001:db8::2@ip:2001:db8::1  idle
)"));
    EXPECT_EQ(json("status").at("rds").at("counters").at("send_queued"), 0);
}

TEST_F(RdsPeers, WhatOnlyLooksOrRemovesLoadsNothingAndSaysWhy) {
    for (const char *line : {"rds peers", "rds remove-path 192.0.2.1 198.51.100.1"}) {
        expect_failure(line, Failure::no_module, "module ibtrs_rds is not loaded");
    }
    tree.put("module/rds/refcnt", "0");
    for (const char *line : {"rds peers", "rds allow any", "rds add-path 192.0.2.1 198.51.100.1"}) {
        expect_failure(line, Failure::no_module, "the kernel's own module rds holds AF_RDS");
    }
    EXPECT_THAT(loaded, IsEmpty());
    EXPECT_THAT(text("status"), HasSubstr("rds holds AF_RDS, in place of ibtrs_rds"));
    EXPECT_EQ(json("status").at("in_tree_rds"), true);
}

TEST_F(RdsPeers, AnAllowListIsInForceFromTheMomentOfLoading) {
    EXPECT_EQ(json("rds allow 192.0.2.77/24,node --port 99").at("allow"),
              Json::parse(R"(["192.0.2.0/24", "192.0.2.7/32"])"));
    EXPECT_THAT(loaded, ElementsAre("ibtrs_rds port=99 allow=192.0.2.0/24,192.0.2.7/32"));
    EXPECT_THAT(writes, IsEmpty());
    expect_failure("rds allow any --port 1236", Failure::busy, "already listens on port 99");
    expect_failure("rds allow any,node", Failure::invalid, "mixes \"any\"");
    EXPECT_THAT(writes, IsEmpty());
    EXPECT_EQ(text("rds allow any"), "");
    EXPECT_THAT(writes, ElementsAre("allow any"));
}

TEST_F(RdsPeers, AnAllowListIsSetEvenIfAnotherLoadedTheModuleFirst) {
    adjust = [this](System &host) {
        host.load_module = [this](const std::string &, const std::string &) { tree.load_rds(); };
    };
    text("rds allow node");
    EXPECT_THAT(reader().rds().allow, ElementsAre("192.0.2.7/32"));
}

TEST_F(RdsPeers, APathLoadsTheModuleAndTakesTheRoutesSource) {
    EXPECT_EQ(json("rds add-path store 198.51.100.1").at("peers").at(0).at("name"), rds_pair);
    EXPECT_THAT(warning("rds add-path store gid:fe80::1 --local node"),
                HasSubstr("RDS accepts any host"));
    EXPECT_THAT(loaded, ElementsAre("ibtrs_rds "));
    EXPECT_THAT(writes,
                ElementsAre("add_path local=ip:192.0.2.2 peer=ip:192.0.2.1 path=ip:198.51.100.1",
                            "add_path local=ip:192.0.2.7 peer=ip:192.0.2.1 path=gid:fe80::1"));
}

TEST_F(RdsPeers, AddressesGoByEverySpelling) {
    tree.put("class/net/eth0/ifindex", "3");
    EXPECT_EQ(json("rds add-path fe80::1%eth0 ::ffff:198.51.100.1").at("peers").at(0).at("name"),
              "ip:fe80::2%3@ip:fe80::1%3");
    EXPECT_EQ(json("rds remove-path FE80:0::1%eth0 198.51.100.1").at("name"), "ip:198.51.100.1");
    expect_failure("rds add-path fe80::1%eth9 198.51.100.1", Failure::not_found, "interface eth9");
}

TEST_F(RdsPeers, AWrongPathIsNamedBeforeAnythingIsLoaded) {
    const auto refused = [this](const std::string &arguments, Failure failure, const char *cause) {
        expect_failure("rds add-path " + arguments, failure, cause);
    };
    for (const std::string peer : {"0.0.0.0", "::", "224.0.0.1", "ff02::1", "255.255.255.255"}) {
        refused(peer + " node", Failure::invalid, "is not the address of one host");
    }
    refused("gid:fe80::1 node", Failure::invalid, "is not an IP address");
    refused("fe80::1 node", Failure::invalid, "names no interface");
    refused("2001:db8::1%eth0 node", Failure::invalid, "is not link-local");
    refused("192.0.2 node", Failure::invalid, "is not an address or a host name");
    refused("192.0.2.1 node --local 2001:db8::2", Failure::invalid, "mixes IPv4 and IPv6");
    refused("192.0.2.2 node", Failure::invalid, "is this host itself");
    refused("192.0.2.1 192.0.2.2,192.0.2.1", Failure::exists, "as its first path");
    refused("192.0.2.1 node --port 0", Failure::invalid, "--port cannot be");
    refused("203.0.113.1 node", Failure::unreachable, "203.0.113.1 has no route");
    adjust = nullptr;
    refused("192.0.2.1 node", Failure::unsupported, "has no routing table");
    EXPECT_THAT(loaded, IsEmpty());
}

TEST_F(RdsPeers, ARefusalTellsWhichLimitWasReached) {
    text("rds allow 192.0.2.0/24,198.51.100.0/24");
    for (std::size_t host = 1; host <= max_further_paths; ++host) {
        text(fmt::format("rds add-path 192.0.2.1 198.51.100.{}", host));
    }
    expect_failure("rds add-path 192.0.2.1 198.51.100.1", Failure::exists, "already has the path");
    expect_failure("rds add-path 192.0.2.1 node", Failure::limit, "has 15 further paths");
    refusals["add_path"] = ENOSPC;
    expect_failure("rds add-path 192.0.2.9 node", Failure::limit, "one more than max_peers, 768");
}

TEST_F(RdsPeers, APathIsRemovedByADestinationThatFitsOnlyOne) {
    populate_rds();
    warning("rds add-path 192.0.2.1 198.51.100.3,198.51.100.1");
    expect_failure("rds remove-path 192.0.2.1 198.51.100.1", Failure::invalid, "more than one");
    expect_failure("rds remove-path 192.0.2.1 node", Failure::not_found, "has no further path");
    text("rds remove-path 192.0.2.1 198.51.100.3,198.51.100.1");
    text("rds remove-path 192.0.2.1 198.51.100.1");
    EXPECT_THAT(reader().rds().peers.at(0).paths, IsEmpty());
}

TEST_F(RdsPeers, TheLastWorkingPathGoesOnlyWithForce) {
    populate_rds();
    tree.put("kernel/ibtrs_client/" + rds_session + "/paths/ip:192.0.2.1/state", "disconnected");
    expect_failure("rds remove-path 192.0.2.1 198.51.100.1", Failure::needs_force, "last working");
    EXPECT_THAT(writes, IsEmpty());
    text("rds remove-path 192.0.2.1 198.51.100.1 --force");
    EXPECT_THAT(writes, ElementsAre(HasSubstr("remove_path local=")));
}

TEST_F(RdsPeers, TheirSessionsTakeNoDiskAndNoPathBehindTheModulesBack) {
    populate_rds();
    for (const std::string &line :
         {"map " + rds_session + " vol0", "path add " + rds_session + " node",
          "path remove " + rds_session + " 198.51.100.1"}) {
        expect_failure(line, Failure::invalid, "belongs to RDS");
    }
    EXPECT_THAT(writes, IsEmpty());
    text("map rds-disks vol0 --path node");
    text("path add rds-disks 192.0.2.9");
    text("path reconnect " + rds_session + " 198.51.100.1");
    EXPECT_EQ(writes.size(), 3U);
}

TEST_F(RdsPeers, WhatCannotBeUnderstoodIsNeverSavedAsAbsent) {
    populate_rds();
    tree.put("kernel/ibtrs_rds/counters", "send_queued many");
    EXPECT_THAT(json("status").at("warnings").at(0), HasSubstr("counters holds"));
    expect_failure("save", Failure::unsupported, "counters holds");
    expect_failure("rds peers", Failure::unsupported, "counters holds");
}

} // namespace
} // namespace ibtrs::tests
