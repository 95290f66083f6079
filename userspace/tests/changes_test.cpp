// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"

#include <cerrno>

namespace ibtrs::tests {
namespace {

using Changing = FakeHost;

TEST_F(Changing, MapLoadsTheModuleAndPrintsTheDevice) {
    EXPECT_EQ(text("map --path node,store --path 198.51.100.1 store vol0 --tos 32 --access RO"),
              "/dev/ibnbd0\n");
    EXPECT_EQ(json("map store vol1").at("devices").at(0).at("node"), "/dev/ibnbd1");
    EXPECT_THAT(loaded, ElementsAre("ibnbd_client "));
    EXPECT_THAT(writes, ElementsAre("map_device session=store path=ip:192.0.2.7,ip:192.0.2.1 "
                                    "path=ip:198.51.100.1 export=vol0 access=ro tos=32",
                                    "map_device session=store export=vol1 access=rw"));
}

TEST_F(Changing, MapExplainsEachRefusal) {
    const std::vector<std::tuple<int, Failure, const char *>> cases{
        {EACCES, Failure::refused, "export vol0 does not allow 192.0.2.7"},
        {ENOENT, Failure::not_found, "export vol0 does not exist on 192.0.2.1"},
        {EROFS, Failure::refused, "export vol0 is read-only"},
        {EBUSY, Failure::busy, "export vol0 has another writer"},
        {EEXIST, Failure::exists, "export vol0 is already mapped"},
        {ECONNREFUSED, Failure::unreachable, "no server listening on 192.0.2.1"},
        {EHOSTUNREACH, Failure::unreachable, "cannot reach 192.0.2.1"},
        {ETIMEDOUT, Failure::unreachable, "got no answer from 192.0.2.1"},
        {ENODEV, Failure::unreachable, "has no RDMA device"},
        {EUSERS, Failure::limit, "one more than the server takes"},
        {EPROTONOSUPPORT, Failure::unsupported, "finds another protocol"},
        {EOPNOTSUPP, Failure::unsupported, "vol0 has blocks larger"},
        {ENOMEM, Failure::failed, "export vol0 was refused by the kernel"}};
    for (const auto &[error_number, failure, message] : cases) {
        refusals["map_device"] = error_number;
        expect_failure("map store vol0 --path node,store", failure, message);
    }
    populate();
    expect_failure("map store vol1 --poll-queues 1", Failure::invalid, "has 0 poll queues, not 1");
    expect_failure("map store vol1 --port 9", Failure::invalid, "store uses port 1234, not 9");
}

TEST_F(Changing, AWrongValueIsRefusedBeforeAnythingIsLoadedOrWritten) {
    constexpr Failure invalid = Failure::invalid;
    expect_failure("map a/b vol0 --path node", invalid, "a session's name cannot be \"a/b\"");
    expect_failure("map a vol0 --path node --port 0", invalid, "--port cannot be \"0\"");
    expect_failure("map a vol0 --path node --path 192.0.2.7", invalid, "is given twice");
    expect_failure("map a vol0", Failure::not_found, "session a does not exist");
    expect_failure("export add a vda --allow any", invalid, "the device cannot be \"vda\"");
    expect_failure("export add a /dev/vda --allow 10.0.0/8", invalid, "is not a network");
    EXPECT_EQ(
        run({"export", "add", "a", "/dev/vda", "--allow", "node", "--wwid", "x allow=any"}).status,
        static_cast<int>(invalid));
    EXPECT_THAT(loaded, IsEmpty());
    EXPECT_THAT(writes, IsEmpty());
}

TEST_F(Changing, AnExportGoesThroughItsLife) {
    EXPECT_EQ(text("export add vol0 /dev/vdb --allow node --allow ::/0 --shared --port 99"), "");
    EXPECT_EQ(json("export set vol0 --allow any").at("exports").at(0).at("allow"), Json({"any"}));
    text("export rescan vol0");
    EXPECT_EQ(json("export remove vol0 --force").at("name"), "vol0");
    EXPECT_THAT(loaded, ElementsAre("ibnbd_server port=99"));
    EXPECT_THAT(writes, ElementsAre("add_export name=vol0 device=/dev/vdb allow=192.0.2.7/32,::/0 "
                                    "access=rw shared=1",
                                    "allow any", "rescan 1", "remove force"));
    expect_failure("export add a /dev/vdb --allow any --port 98", Failure::busy, "on port 99");
}

TEST_F(Changing, WhatIsInUseSaysWhoUsesIt) {
    populate();
    refusals = {{"remove 1", EBUSY}, {"unmap 1", EBUSY}, {"add_export", EBUSY}};
    expect_failure("export remove vol0", Failure::busy, "vol0 is in use by store@0123abcd");
    expect_failure("export add a /dev/vda --allow any", Failure::busy,
                   "/dev/vda, which is mounted");
    expect_failure("unmap store/vol0", Failure::busy, "device ibnbd0 is open");
    text("unmap store/vol0 --force");
    EXPECT_FALSE(tree.has("block/ibnbd0"));
}

TEST_F(Changing, UnmapOutwaitsUdevsLookAtTheDisk) {
    populate();
    refusals["unmap 1"] = EBUSY;
    adjust = [this](System &host) {
        host.write = [this, write = host.write](const std::string &path, std::string_view value) {
            const int error_number = write(path, value);
            refusals.clear();
            return error_number;
        };
    };
    text("unmap store/vol0");
    EXPECT_FALSE(tree.has("block/ibnbd0"));
}

TEST_F(Changing, TheLastWorkingPathNeedsForce) {
    populate();
    text("path disconnect store 192.0.2.1");
    for (const std::string verb : {"remove", "disconnect"}) {
        expect_failure("path " + verb + " store 198.51.100.1", Failure::needs_force,
                       "ip:198.51.100.1 is the last working path of session store");
    }
    expect_failure("path disconnect store@0123abcd 192.0.2.1", Failure::needs_force, "last");
    text("path remove store 192.0.2.1");
    text("path remove store 198.51.100.1 --force");
    EXPECT_THAT(writes, ElementsAre("disconnect 1", "remove_path 1", "remove_path 1"));
}

TEST_F(Changing, PathsAreAddedAndReconnected) {
    populate();
    EXPECT_EQ(json("path add store store").at("client_paths").size(), 3U);
    text("path reconnect store store");
    text("session reconnect store");
    EXPECT_THAT(writes, ElementsAre("add_path ip:2001:db8::1", "reconnect 1", "reconnect 1"));
    EXPECT_EQ(tree.get(session_folder + "/paths/ip:2001:db8::1/reconnect"), "1");
    refusals["add_path"] = EEXIST;
    expect_failure("path add store store", Failure::exists, "already has the path ip:2001:db8::1");
}

TEST_F(Changing, TimersAreWrittenInAnOrderThatTheKernelAccepts) {
    populate();
    text("session set store --heartbeat-ms 5000 --path-timeout-ms 10000");
    text("session set store --heartbeat-ms 25 --path-timeout-ms 50 --max-reconnect-attempts -1");
    EXPECT_THAT(writes, ElementsAre("path_timeout_ms 10000", "heartbeat_ms 5000", "heartbeat_ms 25",
                                    "path_timeout_ms 50"));
}

TEST_F(Changing, EitherAllSettingsChangeOrNone) {
    populate();
    const std::string set = "session set store --mp-policy rr ";
    expect_failure(set + "--tos 256", Failure::invalid, "--tos cannot be \"256\"");
    expect_failure(set + "--heartbeat-ms 501", Failure::invalid, "with heartbeat_ms 501");
    expect_failure(set + "--user-queue-depth 129", Failure::invalid, "user_queue_depth 129");
    expect_failure("session set store", Failure::invalid, "has nothing to set");
    EXPECT_THAT(writes, IsEmpty());
    refusals["tos"] = EINVAL;
    expect_failure(set + "--tos 1", Failure::invalid, "refused by the kernel at tos");
    EXPECT_EQ(reader().client_session("store").mp_policy, "min-latency");
}

TEST_F(Changing, ADevicesTimeoutMayBeNegative) {
    populate();
    EXPECT_EQ(json("device set ibnbd0 --no-path-timeout-s -1")["devices"][0]["no_path_timeout_s"],
              -1);
}

} // namespace
} // namespace ibtrs::tests
