// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/config.h"
#include "random.h"

#include <fmt/format.h>

#include <cerrno>

namespace ibtrs::tests {
namespace {

class RdsSection : public FakeHost {
protected:
    static std::string file_with(const std::string &section) {
        return R"({"version": 1, "rds": )" + section + "}";
    }

    std::string apply_line(const std::string &content) {
        tree.put("config.json", content);
        return "apply " + tree.root() + "/config.json";
    }

    const std::string whole = R"({"port": 99, "allow": "192.0.2.0/24", "peers": [
        {"local_addr": "node", "peer_addr": "store", "paths": "198.51.100.1"}]})";
    const std::string and_a_disk =
        R"(, "sessions": [{"name": "s", "paths": "node", "devices": [{"export": "a"}]}])";
};

TEST_F(RdsSection, LeadsFromAnyToAnyOtherAndThenChangesNothing) {
    const auto in_order = [](Config config) {
        for (RdsPeerConfig &peer : config.rds.value().peers.value()) {
            std::ranges::sort(peer.paths, {}, &PathSpec::text);
        }
        return format_config({{}, {}, {}, config.rds});
    };
    Random random;
    for (int round = 0; round < 15; ++round) {
        const Config wanted{{}, {}, {}, random.rds_config()};
        ASSERT_EQ(parse_config(format_config(wanted), "file"), wanted);
        const std::string line = apply_line(format_config(wanted));
        text(line);
        ASSERT_EQ(in_order(parse_config(text("save"), "saved")), in_order(wanted));
        ASSERT_EQ(text(line), "Nothing to change.\n");
    }
}

TEST_F(RdsSection, IsSavedWithoutItsSessionsAndPassingPeers) {
    EXPECT_THAT(text("save"), Not(HasSubstr("rds")));
    populate_rds();
    tree.add_rds_peer("ip:192.0.2.2@ip:192.0.2.9", {{"state", "connecting"}});
    EXPECT_EQ(Json::parse(text("save")),
              Json::parse(R"({"version": 1, "exports": [], "sessions": [],
        "rds": {"port": 1236, "allow": ["any"], "peers": [{"local_addr": "ip:192.0.2.2",
        "peer_addr": "ip:192.0.2.1", "paths": ["ip:198.51.100.2,ip:198.51.100.1"]}]}})"));
    EXPECT_EQ(text(apply_line(text("save"))), "Nothing to change.\n");
}

TEST_F(RdsSection, AFileWithoutItNeitherLoadsNorTouchesRds) {
    const std::string line = apply_line(R"({"version": 1, "exports": [], "sessions": []})");
    EXPECT_EQ(text(line), "Nothing to change.\n");
    tree.put("module/rds/refcnt", "0");
    EXPECT_EQ(text(line), "Nothing to change.\n");
    tree.remove("module/rds");
    populate_rds();
    EXPECT_EQ(text(line + " --force"), "Nothing to change.\n");
}

TEST_F(RdsSection, WhatItLacksIsLeftAloneAndAnEmptyListEmptied) {
    EXPECT_EQ(text(apply_line(file_with("{}"))), "done     RDS: start_rds with its defaults\n");
    populate_rds();
    text("rds allow node");
    EXPECT_EQ(text(apply_line(file_with("{}"))), "Nothing to change.\n");
    EXPECT_EQ(text(apply_line(file_with(R"({"peers": [], "allow": "any"})"))),
              "done     RDS: set_rds allow=any\n"
              "done     RDS: remove_rds_path ip:198.51.100.2,ip:198.51.100.1 of " +
                  rds_pair + "\n");
}

TEST_F(RdsSection, LoadsTheModuleWithItsListBeforeAnyDiskIsMapped) {
    const std::string line = apply_line(file_with(whole + and_a_disk));
    EXPECT_EQ(text(line + " --dry-run"),
              "planned  RDS: start_rds port=99 allow=192.0.2.0/24\n"
              "planned  RDS: add_rds_path ip:198.51.100.1 of ip:192.0.2.7@ip:192.0.2.1\n"
              "planned  session s: map a (rw)\n");
    EXPECT_THAT(loaded, IsEmpty());
    text(line);
    EXPECT_THAT(loaded, ElementsAre("ibtrs_rds port=99 allow=192.0.2.0/24", "ibnbd_client "));
}

TEST_F(RdsSection, AnInterfacesNameAndItsIndexAreTheSame) {
    tree.put("class/net/eth0/ifindex", "3");
    const std::string line = apply_line(file_with(R"({"peers": [{"local_addr": "fe80::2%eth0",
        "peer_addr": "fe80::1%eth0", "paths": "fe80::9%eth0"}]})"));
    text(line);
    EXPECT_THAT(reader().rds().peers.at(0).paths, ElementsAre("ip:fe80::9%3"));
    EXPECT_EQ(text(line), "Nothing to change.\n");
    EXPECT_EQ(text("save " + tree.root() + "/config.json"), "");
}

TEST_F(RdsSection, TheLastWorkingPathGoesOnlyWithForce) {
    populate_rds();
    const std::string first = "kernel/ibtrs_client/" + rds_session + "/paths/ip:192.0.2.1";
    tree.put(first + "/state", "disconnected");
    tree.put(first + "/detail", "disconnected");
    const std::string line = apply_line(file_with(R"({"peers": []})"));
    json(line, static_cast<int>(Failure::needs_force));
    EXPECT_THAT(writes, IsEmpty());
    EXPECT_THAT(text(line + " --force"), HasSubstr("done     RDS: remove_rds_path"));
}

TEST_F(RdsSection, OnePeersFailureHoldsBackNoOther) {
    refusals["add_path local=ip:192.0.2.2 peer=ip:192.0.2.1"] = ENOSPC;
    json(apply_line(file_with(R"({"peers": [
        {"local_addr": "192.0.2.2", "peer_addr": "192.0.2.1", "paths": "198.51.100.1"},
        {"local_addr": "192.0.2.2", "peer_addr": "192.0.2.3", "paths": "198.51.100.3"}]})")),
         static_cast<int>(Failure::limit));
    EXPECT_THAT(reader().rds().peers, ElementsAre(testing::Field(&RdsPeer::peer, "ip:192.0.2.3")));
}

TEST_F(RdsSection, AModuleInTheWayStopsAnApplyButKeepsNoDiskFromABoot) {
    const std::string line = apply_line(file_with(whole + and_a_disk));
    tree.put("module/rds/refcnt", "0");
    expect_failure(line, Failure::no_module, "rds holds AF_RDS");
    EXPECT_THAT(loaded, IsEmpty());
    const Json steps =
        json(line + " --keep-trying", static_cast<int>(Failure::no_module)).at("steps");
    EXPECT_EQ(steps.at(1).at("outcome"), "skipped");
    EXPECT_THAT(loaded, ElementsAre("ibnbd_client "));
    EXPECT_TRUE(reader().find_device("s/a"));
}

TEST_F(RdsSection, ABootSetsTheListOfAModuleOnAnotherPortAndWaitsForItToGo) {
    tree.load_rds();
    const std::string line = apply_line(file_with(whole));
    expect_failure(line, Failure::busy, "RDS already listens on port 1236, not 99");
    EXPECT_THAT(writes, IsEmpty());
    on_pause = [this](double) {
        EXPECT_THAT(writes, ElementsAre("allow 192.0.2.0/24"));
        tree.remove("kernel/ibtrs_rds");
    };
    json(line + " --keep-trying");
    EXPECT_EQ(reader().rds().port, 99);
}

TEST_F(RdsSection, AModuleThatIsUnloadedBetweenTriesReturnsWithItsList) {
    refusals["add_path"] = ENOSPC;
    on_pause = [this](double) {
        refusals.clear();
        tree.remove("kernel/ibtrs_rds");
    };
    json(apply_line(file_with(whole)) + " --keep-trying");
    const std::string loading = "ibtrs_rds port=99 allow=192.0.2.0/24";
    EXPECT_THAT(loaded, ElementsAre(loading, loading));
}

TEST_F(RdsSection, SavingNamesWhatTheNextBootWillLack) {
    apply_line(file_with(whole));
    EXPECT_EQ(text("save --prune " + tree.root() + "/config.json"),
              "Dropped RDS, which is not running.\n"
              "Dropped RDS peer ip:192.0.2.7@ip:192.0.2.1, which is not running.\n");
}

TEST_F(RdsSection, SavingKeepsAPeerUntilItsPathsAreRemoved) {
    const std::string apply = apply_line(file_with(whole));
    const std::string save = "save " + tree.root() + "/config.json";
    const std::string peer = "RDS peer ip:192.0.2.7@ip:192.0.2.1";
    EXPECT_EQ(json(save).at("kept"), Json(Strings{"RDS", peer}));
    tree.load_rds({{"port", "99"}});
    EXPECT_EQ(json(save).at("kept"), Json(Strings{peer}));
    text(apply);
    EXPECT_EQ(text(save), "");
    const RdsPeer running = reader().rds().peers.at(0);
    for (const std::string &path : running.paths) {
        text("rds remove-path 192.0.2.1 " + path);
    }
    EXPECT_EQ(json(save).at("dropped"), Json(Strings{peer}));
}

TEST_F(RdsSection, AMistakeIsNamedByItsKey) {
    const auto peers = [](const std::string &remote, const std::string &paths,
                          std::size_t times = 1) {
        const Strings entries(
            times, fmt::format(R"({{"local_addr": "node", "peer_addr": "{}", "paths": {}}})",
                               remote, paths));
        return fmt::format(R"({{"peers": [{}]}})", fmt::join(entries, ","));
    };
    for (const auto &[section, message] : std::vector<std::pair<std::string, std::string>>{
             {"[]", "rds is not an object"},
             {R"({"paths": []})", "rds has the unknown key \"paths\""},
             {R"({"port": 0})", "rds.port cannot be \"0\""},
             {R"({"port": 9}, "listen_port": 9)", "rds.port is the same as listen_port"},
             {R"({"allow": []})", "rds.allow is wrong: the allow-list is empty"},
             {R"({"allow": "any port=1"})", "rds.allow is wrong"},
             {R"({"peers": [{"paths": []}]})", "rds.peers[0] lacks the key \"local_addr\""},
             {peers("2001:db8::1", "[]"), "rds.peers[0] is wrong: the pair of"},
             {peers("store", "[]", 2), "rds.peers[1] repeats"},
             {peers("store", R"(["10.0.0.1", "ip:10.0.0.1"])"), "rds.peers[0].paths[1] repeats"},
             {peers("store", R"("node,store")"), "rds.peers[0].paths is wrong: RDS peer"},
             {peers("store", Json(Strings(16, "node")).dump()),
              "rds.peers[0].paths has more than 15"}}) {
        expect_failure(apply_line(file_with(section)), Failure::bad_config, message);
    }
    EXPECT_THAT(loaded, IsEmpty());
}

TEST_F(RdsSection, DamageIsRefusedInPrintableWordsOrUnderstoodConsistently) {
    Random random;
    for (int round = 0; round < 500; ++round) {
        const std::string content = file_with(random.damaged(whole));
        Config config;
        const std::string error =
            error_of([&] { config = parse_config(content, "file", resolve_known_host); });
        ASSERT_THAT(error, testing::MatchesRegex("no error|bad_config: file[ -~]+"));
        ASSERT_EQ(parse_config(format_config(config), "file"), config);
    }
}

} // namespace
} // namespace ibtrs::tests
