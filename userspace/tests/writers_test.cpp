// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/disks.h"

#include <cerrno>

namespace ibtrs::tests {
namespace {

class Writers : public FakeHost {
protected:
    Writers() { populate(); }

    const std::string folder = "kernel/ibnbd_server/exports/vol0";
};

TEST_F(Writers, AreNamedEvenWhileTheyAreAway) {
    EXPECT_THAT(text("export list"), HasSubstr("vol0 is held by client (store@0123abcd, rw)\n"));
    tree.put(folder + "/sessions", "");
    tree.put(folder + "/holder", "kim");
    EXPECT_THAT(text("export list"), HasSubstr("vol0 is held by kim (away)\n"));
    EXPECT_THAT(text("status"), HasSubstr("held by kim, which is away"));
}

TEST_F(Writers, AreEvictedByHostAddressOrSession) {
    for (const std::string client : {"client", "192.0.2.2", "store", "store@0123abcd"}) {
        text("export evict vol0 " + client);
        EXPECT_THAT(std::exchange(writes, {}), ElementsAre("evict store@0123abcd"));
    }
    text("export evict vol0 kim");
    EXPECT_THAT(writes, ElementsAre("evict kim"));
    refusals["evict"] = ENOENT;
    expect_failure("export evict vol0 typo", Failure::not_found, "vol0 has no client \"typo\"");
}

TEST_F(Writers, OfTwoHostsAreNotEvictedByANameThatTheyShare) {
    tree.add_server_session("store@00000002", {{"peer_hostname", "kim"}});
    tree.put(folder + "/sessions", "store@0123abcd rw\nstore@00000002 rw");
    expect_failure("export evict vol0 store", Failure::invalid, "on client, kim");
    text("export evict vol0 kim");
    EXPECT_THAT(writes, ElementsAre("evict store@00000002"));
}

TEST_F(Writers, TakeOverOnlyWithForceAndUnderTheHostsLastingId) {
    tree.put("machine-id", "0123456789abcdef0123456789abcdef");
    tree.put("module/ibnbd_client/parameters/host_id", "");
    adjust = [this](System &host) {
        host.host_id = [this] { return host_id(tree.root() + "/machine-id"); };
    };
    text("map store a");
    text("map store b --force");
    EXPECT_THAT(writes, ElementsAre(testing::MatchesRegex("host_id [0-9a-f]{16}"),
                                    "map_device session=store export=a access=rw",
                                    "map_device session=store export=b access=rw force=1"));
    tree.put("machine-id", "uninitialized");
    EXPECT_FALSE(host_id(tree.root() + "/machine-id"));
}

TEST_F(Writers, AreRecordedInAFileThatOutlivesTheExport) {
    adjust = [this](System &host) { host.state_folder = tree.root() + "/state"; };
    text("export add a /dev/vdb --allow any --takeover never");
    EXPECT_EQ(reader().export_named("a").record, tree.root() + "/state/a.record");
    EXPECT_EQ(reader().export_named("a").takeover, "never");
    tree.put("state/a.record", "generation");
    text("export remove a");
    text("export add a /dev/vdb --allow any");
    EXPECT_EQ(tree.get("state/a.record"), "generation");
    text("export add b /dev/vdc --allow any --access ro");
    EXPECT_TRUE(tree.has("state/b.record")); // it may be made writable later
}

TEST_F(Writers, ReviveAFailedDiskOnlyAfterBeingToldWhatMayBeLost) {
    expect_failure("device revive ibnbd0 --force", Failure::invalid, "has not failed");
    tree.put("block/ibnbd0/ibnbd/state", "failed: the server lost unflushed writes");
    tree.put("block/ibnbd0/ibnbd/cause", "lost_writes");
    const Json error = json("device revive store/vol0", static_cast<int>(Failure::needs_force));
    EXPECT_THAT(error.at("error").at("next_step"), HasSubstr("not flushed may be missing"));
    EXPECT_THAT(writes, IsEmpty());
    text("device revive store/vol0 --force");
    EXPECT_THAT(writes, ElementsAre("revive 1"));
}

} // namespace
} // namespace ibtrs::tests
