// SPDX-License-Identifier: GPL-2.0
#include "host_with_disks.h"
#include "ibtrs/disks.h"

#include <cerrno>

namespace ibtrs::tests {
namespace {

class DiskIdentity : public HostWithDisks {
protected:
    DiskIdentity() {
        plug("dm-0", "LVM-old", "/dev/vg/a");
        text("export add a /dev/vg/a --allow any");
        tree.put(folder + "/disk", "dm-0");
        text("save " + file);
        writes.clear();
    }

    void go_missing() {
        unplug("dm-0");
        tree.put(folder + "/state", "missing: its disk is gone");
        tree.put(folder + "/disk", "");
    }

    const std::string folder = "kernel/ibnbd_server/exports/a";
};

TEST_F(DiskIdentity, IsFollowedWhenAnotherDiskHasTakenItsName) {
    plug("dm-1", "LVM-new", "/dev/vg/a");
    EXPECT_THAT(warning("apply " + file), HasSubstr("/dev/vg/a is another disk now"));
    EXPECT_THAT(writes, IsEmpty());
    lose_exports();
    warning("apply " + file);
    EXPECT_EQ(reader().export_named("a").device, "/dev/dm-0");
    EXPECT_THAT(json("apply " + file).at("steps"), IsEmpty());
}

TEST_F(DiskIdentity, IsSavedUnderANameThatStillLeadsToIt) {
    plug("dm-1", "LVM-new", "/dev/vg/a");
    const Json saved = Json::parse(text("save")).at("exports").at(0);
    EXPECT_EQ(saved.at("device"), "/dev/dm-0");
    EXPECT_EQ(saved.at("disk_id"), "LVM-old");
}

TEST_F(DiskIdentity, KeepsAnotherDiskFromBeingServedUntilTheFileSaysSo) {
    unplug("dm-0");
    plug("dm-1", "LVM-new", "/dev/vg/a");
    lose_exports();
    const Json report = json("apply " + file, static_cast<int>(Failure::not_found));
    EXPECT_THAT(report.at("steps").at(0).at("error").at("message"),
                HasSubstr("cannot find its disk, LVM-old: /dev/vg/a is another"));
    EXPECT_THAT(writes, IsEmpty());
    Json config = Json::parse(tree.get("config.json"));
    config["exports"][0].erase("disk_id");
    tree.put("config.json", config.dump());
    text("apply " + file);
    EXPECT_EQ(reader().export_named("a").disk_id, "LVM-new");
}

TEST_F(DiskIdentity, IsNotGuessedAmongClones) {
    go_missing();
    plug("dm-1", "LVM-old", "/dev/vg/b");
    plug("dm-2", "LVM-old", "/dev/vg/c");
    expect_failure("export rescan a", Failure::invalid, "cannot tell its disk among dm-1, dm-2");
}

TEST_F(DiskIdentity, LetsAMissingExportFindItsDiskUnderAnyName) {
    EXPECT_EQ(text("export rescan"), "");
    go_missing();
    EXPECT_THAT(warning("export rescan"), HasSubstr("export a cannot find its disk"));
    json("apply --dry-run " + file, static_cast<int>(Failure::not_found));
    EXPECT_THAT(writes, IsEmpty());
    plug("dm-7", "LVM-old", "/dev/vg/b");
    text("export rescan");
    text("apply " + file);
    refusals["attach"] = EEXIST; // udev was first
    text("export rescan a");
    const std::string attach = "attach device=/dev/dm-7 disk_id=LVM-old";
    EXPECT_THAT(writes, ElementsAre(attach, attach, attach, "rescan 1"));
}

TEST_F(DiskIdentity, IsVouchedForOnlyByName) {
    go_missing();
    tree.put(folder + "/disk_id", "");
    tree.put(folder + "/wwid", "named");
    expect_failure("export rescan --force", Failure::invalid, "needs the name of an export");
    text("export rescan a --force");
    EXPECT_EQ(writes.at(0), "attach device=/dev/vg/a force=1");
}

TEST_F(DiskIdentity, OfAPartitionOfAVolumeIsItsUuid) {
    plug("dm-1", "part1-mpath-36001", "/dev/mapper/one");
    plug("dm-2", "part1-free-text", "/dev/mapper/two");
    EXPECT_EQ(disk_id(tree.root(), "dm-1"), "part1-mpath-36001");
    EXPECT_EQ(disk_id(tree.root(), "dm-2"), std::nullopt);
}

TEST_F(DiskIdentity, ShowsASavedExportWhoseDiskWasAwayAtTheBoot) {
    adjust = [this, others = adjust](System &host) {
        others(host);
        host.config_file = file;
    };
    lose_exports();
    EXPECT_THAT(text("status"), Not(HasSubstr("export a")));
    unplug("dm-0");
    const std::string reason = "it is saved in " + file + ", but cannot find its disk, LVM-old";
    EXPECT_THAT(text("status"), HasSubstr(reason));
    EXPECT_EQ(json("status").at("exports").at(0).at("state"), "missing");
    EXPECT_THAT(run({"doctor"}).out, testing::AllOf(HasSubstr(reason), HasSubstr("restart ibtrs")));
    EXPECT_THAT(
        text("metrics"),
        HasSubstr(R"(ibnbd_export_fault{cause="not_started",device="/dev/vg/a",export="a"} 1)"));
}

TEST_F(DiskIdentity, IsNotDroppedFromAFileWhoseNamesDoNotResolve) {
    Json config = Json::parse(tree.get("config.json"));
    config["exports"][0]["allow"] = "nowhere";
    tree.put("config.json", config.dump());
    lose_exports();
    expect_failure("save " + file, Failure::bad_config, "nowhere");
    EXPECT_EQ(Json::parse(tree.get("config.json")), config);
    warning("save --prune " + file);
    EXPECT_THAT(Json::parse(tree.get("config.json")).at("exports"), IsEmpty());
}

TEST_F(DiskIdentity, LetsApplyStopAClientsArrayAndSaySo) {
    lose_exports();
    tree.put("class/block/dm-0/holders/md127/size", "8");
    tree.put("class/block/md127/md/level", "raid1");
    claims["/dev/vg/a"] = EBUSY;
    EXPECT_THAT(text("apply --dry-run " + file), HasSubstr("after stopping md127"));
    EXPECT_THAT(writes, IsEmpty());
    text("apply " + file);
    EXPECT_THAT(writes, ElementsAre("stop md127", HasSubstr("add_export")));

    lose_exports();
    tree.put("config.json", R"({"version": 1, "exports": [
        {"name": "a", "device": "/dev/vg/a", "allow": "any"}]})");
    text("apply " + file);
    EXPECT_THAT(writes, ElementsAre(HasSubstr("add_export")));
}

TEST_F(DiskIdentity, TwoDisksWithOneAreWarnedOfAndCanStillBeSaved) {
    plug("dm-1", "LVM-old", "/dev/vg/b");
    EXPECT_THAT(warning("export add b /dev/vg/b --allow any"), HasSubstr("same wwid as a"));
    EXPECT_THAT(run({"doctor"}).out, HasSubstr("export a has the same wwid as b"));
    text("save " + file);
    EXPECT_EQ(text("apply " + file), "Nothing to change.\n");
}

} // namespace
} // namespace ibtrs::tests
