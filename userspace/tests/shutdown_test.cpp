// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"

#include <cerrno>

namespace ibtrs::tests {
namespace {

/// A file system on a volume, on an array of ibnbd0 and a partition of ibnbd1.
class ShuttingDown : public FakeHost {
protected:
    ShuttingDown() {
        populate();
        tree.add_device("store", "vol1", {{"no_path_timeout_s", "5"}});
        for (const char *folder : {"ibnbd0/holders/md0", "ibnbd1/ibnbd1p1", "ibnbd1p1/holders/md0",
                                   "md0/md", "md0/holders/dm-0", "dm-0/dm"}) {
            tree.put(std::string("class/block/") + folder + "/uevent", "");
        }
        adjust = [this](System &host) {
            host.mount_points = [](const std::string &name) {
                return name == "dm-0" ? Strings{"/srv"} : Strings{};
            };
            host.unmount = [this](const std::string &folder) { return record("umount " + folder); };
            host.stop_layer = [this](const std::string &name) { return record("stop " + name); };
            host.unload_module = [this](const std::string &name) {
                writes.push_back("unload " + name);
                return 0;
            };
        };
    }

    void set_busy(bool value) {
        busy_ = value;
        refusals["unmap"] = EBUSY;
        if (!value) {
            refusals.clear();
        }
    }

private:
    int record(const std::string &action) {
        writes.push_back(action);
        return busy_ ? EBUSY : 0;
    }

    bool busy_ = false;
};

TEST_F(ShuttingDown, BeginsByShorteningOnlyLongerTimeouts) {
    tree.add_device("store", "vol2", {{"no_path_timeout_s", "-1"}});
    text("shutdown begin");
    Strings timeouts;
    for (const Device &device : reader().devices()) {
        timeouts.push_back(std::to_string(device.no_path_timeout_s));
    }
    EXPECT_THAT(timeouts, ElementsAre("20", "5", "20"));
    expect_failure("shutdown begin --timeout=-1", Failure::invalid, "--timeout");
}

TEST_F(ShuttingDown, TakesAStackApartFromTheTopAndTheServerLast) {
    text("shutdown finish");
    EXPECT_THAT(writes,
                ElementsAre("no_path_timeout_s 20", "umount /srv", "stop dm-0", "stop md0",
                            "unmap 1", "unmap 1", "unload ibnbd_client", "unload ibtrs_client",
                            "unload ibtrs_core", "unload ibnbd_server", "unload ibtrs_server",
                            "unload ibtrs_core"));
}

TEST_F(ShuttingDown, WaitsForALastUser) {
    set_busy(true);
    on_pause = [this](double) { set_busy(false); };
    EXPECT_EQ(run({"shutdown", "finish"}).status, 0);
    EXPECT_THAT(reader().devices(), IsEmpty());
}

TEST_F(ShuttingDown, ADiskThatStaysInUseStopsWaitingAndTheServerStillFlushes) {
    set_busy(true);
    json("shutdown finish --timeout 0", static_cast<int>(Failure::busy));
    EXPECT_EQ(reader().device("ibnbd1").no_path_timeout_s, 0);
    EXPECT_THAT(writes, testing::Contains("unload ibnbd_server"));
    EXPECT_THAT(writes, Not(testing::Contains("unmap force")));
}

TEST_F(ShuttingDown, UnloadsRdsAfterTheExportsAndOnlyWithNoSocketOpen) {
    populate_rds();
    tree.put("module/ibtrs_rds/refcnt", "2");
    text("shutdown finish");
    EXPECT_THAT(writes, Not(testing::Contains("unload ibtrs_rds")));
    tree.put("module/ibtrs_rds/refcnt", "0");
    text("shutdown finish");
    EXPECT_THAT(Strings(writes.end() - 4, writes.end()),
                ElementsAre("unload ibtrs_rds", "unload ibtrs_client", "unload ibtrs_server",
                            "unload ibtrs_core"));
}

TEST_F(ShuttingDown, AnotherSysfsRootNeverReachesThisKernel) {
    adjust = nullptr;
    expect_failure("shutdown finish", Failure::unsupported, "is not the running kernel's");
    EXPECT_THAT(writes, IsEmpty());
}

} // namespace
} // namespace ibtrs::tests
