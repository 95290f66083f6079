// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "random.h"

#include <fmt/format.h>

#include <thread>

namespace ibtrs::tests {
namespace {

using Reading = FakeHost;

TEST_F(Reading, GivesTypedValues) {
    populate();
    tree.put(first_path + "/detail", "reconnecting: no answer: timed out");
    tree.put(first_path + "/hca_port", "");
    tree.put("block/ibnbd0/ibnbd/state", "failed: another writer had it");
    const Snapshot snapshot = reader().complete_snapshot();
    const ClientSession &session = snapshot.client_sessions.at(0);
    EXPECT_EQ(session.mp_policy, "min-latency");
    EXPECT_EQ(session.max_reconnect_attempts, -1);
    EXPECT_EQ(session.paths.at(0).phase, "reconnecting");
    EXPECT_EQ(session.paths.at(0).last_failure, "no answer: timed out");
    EXPECT_EQ(session.paths.at(0).hca_port, std::nullopt);
    EXPECT_EQ(session.paths.at(1).hca_port, 1);
    EXPECT_EQ(snapshot.devices.at(0).size_bytes, 64 << 20);
    EXPECT_EQ(snapshot.devices.at(0).failure, "another writer had it");
    EXPECT_EQ(snapshot.exports.at(0).sessions.at(0).session, "store@0123abcd");
    EXPECT_EQ(snapshot.server_sessions.at(0).client_name, "store");
}

TEST_F(Reading, PassesOverWhatANewerModuleAdds) {
    populate();
    tree.put(session_folder + "/new_file", "1");
    tree.put("kernel/ibtrs_client/new_file", "1");
    tree.put(session_folder + "/state", "migrating");
    tree.put(session_folder + "/queue_depth", "64 128");
    tree.put("block/sda/size", "1");
    const Snapshot snapshot = reader().complete_snapshot();
    ASSERT_EQ(snapshot.client_sessions.size(), 1U);
    EXPECT_EQ(snapshot.client_sessions[0].state, "migrating");
    EXPECT_EQ(snapshot.client_sessions[0].queue_depth, 64);
    EXPECT_EQ(snapshot.devices.size(), 1U);
}

TEST_F(Reading, OrdersNumbersAsPeopleDo) {
    for (const char *name : {"s10", "s2", "s1"}) {
        tree.add_session(name);
    }
    const auto named = [](const char *name) { return testing::Field(&ClientSession::name, name); };
    EXPECT_THAT(reader().client_sessions(), ElementsAre(named("s1"), named("s2"), named("s10")));
}

TEST_F(Reading, AFileLongerThanAPageIsReadWhole) {
    populate();
    const std::vector<std::uint64_t> counts(512, 123'456'789);
    tree.put(first_path + "/stats/cpu_migration",
             fmt::format("from: {0}\nto: {0}", fmt::join(counts, " ")));
    const ClientPath path = reader().client_session("store").paths.at(0);
    EXPECT_EQ(reader().stats(path).value().migrations_to_cpu, counts);
}

TEST_F(Reading, SessionsThatComeAndGoMeanwhileHideNoOther) {
    populate();
    const std::jthread churn([this](const std::stop_token &stop) {
        while (!stop.stop_requested()) {
            const std::string folder = tree.add_session("brief");
            tree.add_path("brief", "192.0.2.1");
            tree.remove(folder);
        }
    });
    for (int round = 0; round < 50; ++round) {
        const auto sessions = reader().client_sessions();
        ASSERT_EQ(sessions.back().name, "store");
        ASSERT_EQ(sessions.back().paths.size(), 2U);
        ASSERT_EQ(sessions.front().path_timeout_ms, 1000);
    }
}

TEST_F(Reading, AnUnreadableObjectIsLeftOutOfAListButNeverOfASavedFile) {
    populate();
    tree.add_session("broken", {{"tos", "high"}});
    const Json list = json("session list");
    EXPECT_EQ(list.at("client_sessions").size(), 1U);
    EXPECT_THAT(list.at("warnings").at(0), HasSubstr("broken/tos holds \"high\""));
    EXPECT_THAT(run({"status"}).err, HasSubstr("left out an object"));
    expect_failure("save", Failure::unsupported, "broken/tos holds");
}

TEST_F(Reading, ANameCannotLeadOutOfItsFolder) {
    populate();
    for (const std::string &name :
         Strings{"", ".", "..", "../ibtrs_client/store", "store/", std::string(5000, 'x')}) {
        EXPECT_FALSE(reader().find_client_session(name)) << name;
    }
    EXPECT_FALSE(reader().find_device("/dev/../block/ibnbd0"));
}

TEST_F(Reading, ADisksLinkIsFollowedButNotTrusted) {
    tree.add_device("s", "broken", {{"no_path_timeout_s", "soon"}});
    tree.add_device("s", "vol0");
    const auto links = std::filesystem::path(tree.root()) / "kernel/ibnbd_client/devices/s";
    std::filesystem::create_directories(links);
    for (const char *name : {"vol0", "vol1"}) {
        std::filesystem::create_symlink("../../../../block/ibnbd1", links / name);
    }
    Reader linked = reader();
    EXPECT_EQ(linked.device("s/vol0").name, "ibnbd1");
    EXPECT_THAT(linked.warnings(), IsEmpty());
    EXPECT_FALSE(linked.find_device("s/vol1"));
}

TEST_F(Reading, APathIsFoundByNameOrByAddressesThatFitOnlyOne) {
    populate();
    tree.add_path("store", "192.0.2.7,192.0.2.1");
    const auto paths = reader().client_session("store").paths;
    const auto found = [&](const char *wanted) {
        return select_path(paths, "store", wanted, resolve_known_host).name;
    };
    EXPECT_EQ(found("ip:192.0.2.1"), "ip:192.0.2.1");
    EXPECT_EQ(found("198.51.100.1"), "ip:198.51.100.1");
    EXPECT_EQ(found("node,store"), "ip:192.0.2.7@ip:192.0.2.1");
    EXPECT_THAT(error_of([&] { found("192.0.2.1"); }), HasSubstr("has more than one path"));
    EXPECT_THAT(error_of([&] { found("192.0.2.9"); }), HasSubstr("has no path 192.0.2.9"));
}

} // namespace
} // namespace ibtrs::tests
