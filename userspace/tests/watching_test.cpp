// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/text.h"
#include "ibtrsctl/cli.h"
#include "random.h"

#include <sstream>
#include <thread>

namespace ibtrs::tests {
namespace {

using Watching = FakeHost;

std::string datagram(std::string variables) {
    std::ranges::replace(variables, ' ', '\0');
    return variables;
}

const std::string path_uevent =
    datagram("change@/kernel/ibtrs_client/s/paths/p ACTION=change SUBSYSTEM=ibtrs_client "
             "IBTRS_SESSION=s IBTRS_PATH=ip:192.0.2.1 IBTRS_STATE=disconnected NEW=1 SEQNUM=7 ");

/// Calls back whenever the program flushes its output.
class Watcher : public std::stringbuf {
public:
    explicit Watcher(std::function<void()> after_flush) : after_flush_(std::move(after_flush)) {}

private:
    int sync() override {
        after_flush_();
        return 0;
    }

    std::function<void()> after_flush_;
};

TEST(Uevents, OfOtherSubsystemsAndOfPlainFoldersAreNotEvents) {
    EXPECT_FALSE(parse_uevent(datagram("add@/x ACTION=add SUBSYSTEM=block IBTRS_SESSION=s")));
    EXPECT_FALSE(parse_uevent(datagram("add@/x ACTION=add SUBSYSTEM=ibtrs_client")));
}

TEST(Uevents, WhateverIsTakenFromADamagedOneNamesAnObject) {
    Random random;
    for (int round = 0; round < 1000; ++round) {
        if (const auto event = parse_uevent(random.damaged(path_uevent))) {
            ASSERT_TRUE(event->object && event->side && (event->session || event->export_name));
        }
    }
}

TEST_F(Watching, EventsComeOneALine) {
    events = {parse_uevent(path_uevent).value(), Event{"lost"}};
    EXPECT_THAT(text("events --timeout 1"),
                testing::MatchesRegex("[-0-9]{10}T[0-9:.]{12}Z change client path session=s "
                                      "path=ip:192.0.2.1 state=disconnected\n.*Z lost some.*\n"));
    events = {parse_uevent(datagram("ACTION=add SUBSYSTEM=ibnbd_server IBNBD_EXPORT=v")).value(),
              Event{"lost"}};
    const Json event = json("events --count 1");
    EXPECT_EQ(event.at("object"), "export");
    EXPECT_EQ(event.at("export"), "v");
    events.clear();
    expect_failure("events --count 2 --timeout 0", Failure::timed_out, "sent 0 of 2 events");
}

TEST_F(Watching, EventsCanStartWithWhatExists) {
    populate();
    const std::string shown = text("events --existing --timeout 0");
    EXPECT_EQ(split(shown, "\n").size(), 7U);
    EXPECT_THAT(shown, HasSubstr("exists client device device=ibnbd0 session=store export=vol0"));
}

TEST_F(Watching, WaitSaysWhatIsStillInTheWay) {
    populate();
    tree.put(session_folder + "/state", "degraded");
    tree.put(first_path + "/state", "disconnected");
    tree.put("block/ibnbd0/ibnbd/state", "waiting");
    EXPECT_EQ(text("wait session store --timeout 0"), "");
    constexpr Failure late = Failure::timed_out;
    expect_failure("wait session store --all-paths --timeout 0.1", late, "degraded after 0.1 s");
    expect_failure("wait session other --timeout 0", late, "session other does not exist after");
    expect_failure("wait device ibnbd0 --timeout 0", late, "ibnbd0 is still waiting");
    tree.put("block/ibnbd0/ibnbd/state", "failed: another disk");
    expect_failure("wait device ibnbd0", Failure::failed, "has failed for good: another disk");
}

TEST_F(Watching, WaitSeesAnObjectThatAppearsLater) {
    const std::jthread mapper([this] { populate(); });
    EXPECT_EQ(text("wait device store/vol0"), "/dev/ibnbd0\n");
}

TEST_F(Watching, TopShowsRatesAndOutlivesItsSession) {
    populate();
    tree.put(first_path + "/stats/rdma", "1000 0 0 0 0 0");
    int readings = 0;
    Watcher watcher([&] {
        if (++readings == 1) {
            tree.put(first_path + "/stats/rdma", "1010 40960 0 0 4 0");
        } else {
            tree.remove(session_folder);
            tree.remove(served_folder);
        }
    });
    std::ostream out(&watcher);
    ASSERT_EQ(ibtrsctl::run({"top", "store", "--json", "--count", "3", "--interval", "0.01",
                             "--sysfs-root", tree.root()},
                            {out, out}),
              0);
    const auto lines = split(watcher.view(), "\n");
    ASSERT_EQ(lines.size(), 3U);
    EXPECT_EQ(Json::parse(lines[0])["paths"][0]["reads_per_s"], 0);
    const Json second = Json::parse(lines[1]);
    EXPECT_DOUBLE_EQ(second["paths"][0]["reads_per_s"], 10 / second["interval_s"].get<double>());
    EXPECT_EQ(second["paths"][0]["in_flight"], 4);
    EXPECT_THAT(Json::parse(lines[2])["paths"], IsEmpty());
}

TEST_F(Watching, TopDrawsAHistoryOfLimitedLength) {
    populate();
    int readings = 0;
    Watcher watcher([&] {
        tree.put(first_path + "/stats/rdma", ++readings < 13 ? "0 0 0 0 0 0" : "5 0 0 0 0 0");
    });
    std::ostream out(&watcher);
    ibtrsctl::run({"top", "--count", "15", "--interval", "0.01", "--sysfs-root", tree.root()},
                  {out, out});
    EXPECT_THAT(watcher.str(), testing::ContainsRegex("ip:192.0.2.1 +connected  _{10}#_ "));
}

} // namespace
} // namespace ibtrs::tests
