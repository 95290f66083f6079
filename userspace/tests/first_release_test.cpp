// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"

#include <cerrno>

namespace ibtrs::tests {
namespace {

/// After an upgrade, the modules of 0.1 stay loaded until the next reboot.
class FirstRelease : public FakeHost {
protected:
    FirstRelease() {
        tree.act_as_first_release();
        populate();
    }

    const std::string file = tree.root() + "/config.json";
};

TEST_F(FirstRelease, ItsTreeIsReadWhole) {
    const Json status = json("status");
    EXPECT_THAT(status.at("warnings"), IsEmpty());
    EXPECT_EQ(status.at("server"), nullptr);
    EXPECT_EQ(status.at("exports").at(0).at("state"), nullptr);
    EXPECT_EQ(status.at("devices").at(0).at("cause"), nullptr);
    EXPECT_EQ(status.at("client_sessions").at(0).at("paths").at(1).at("standby"), nullptr);
    EXPECT_THAT(text("status"), testing::ContainsRegex("export vol0 +in use"));
    EXPECT_THAT(text("metrics"), Not(HasSubstr("ibnbd_export_fault")));
    EXPECT_THAT(run({"doctor"}).out, Not(HasSubstr("record")));
}

TEST_F(FirstRelease, AFailureThatHasOnlyWordsStillGetsItsAdvice) {
    tree.put("block/ibnbd0/ibnbd/state", "failed: the server lost unflushed writes");
    EXPECT_THAT(run({"doctor"}).out, HasSubstr("check its file system"));
}

TEST_F(FirstRelease, IsSavedInVersion1AndAppliedWithoutAStep) {
    text("save " + file);
    EXPECT_EQ(Json::parse(tree.get("config.json")).at("version"), 1);
    // It cannot change a path's source, and would refuse the same path a second time.
    tree.put(first_path + "/spec", "ip:192.0.2.1");
    EXPECT_EQ(text("apply " + file), "Nothing to change.\n");
}

TEST_F(FirstRelease, IsGivenNoOptionThatItLacks) {
    tree.put("class/block/vdb/serial", "one");
    adjust = [this](System &host) {
        host.state_folder = tree.root() + "/state";
        host.kernel_name = [](const std::string &) { return "vdb"; };
        host.host_id = [] { return "id"; };
    };
    text("export add a /dev/vdb --allow any");
    text("map store a");
    EXPECT_THAT(
        writes,
        ElementsAre("add_export name=a device=/dev/vdb allow=any access=rw wwid=own.virtio-one",
                    "map_device session=store export=a access=rw"));
}

TEST_F(FirstRelease, WhatItCannotDoIsUnsupported) {
    tree.put("block/ibnbd0/ibnbd/state", "failed: another disk");
    for (const char *line :
         {"export evict vol0 client", "export set vol0 --takeover never",
          "export add a /dev/vdb --allow any --stall-timeout-s 5",
          "device set ibnbd0 --io-timeout-s 5", "device revive ibnbd0 --force"}) {
        expect_failure(line, Failure::unsupported, "which the loaded modules lack");
    }
    EXPECT_THAT(writes, IsEmpty());
}

TEST_F(FirstRelease, AnIdenticalExportExistsThoughItSaysBusy) {
    refusals["add_export"] = EBUSY;
    expect_failure("export add vol0 /dev/vda --allow 192.0.2.0/24", Failure::exists, "exists");
}

} // namespace
} // namespace ibtrs::tests
