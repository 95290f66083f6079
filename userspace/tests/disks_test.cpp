// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/disks.h"

#include "fake_host.h"

#include <cerrno>
#include <filesystem>

namespace ibtrs::tests {
namespace {

class Disks : public FakeHost {
protected:
    Disks() {
        adjust = [](System &host) {
            host.kernel_name = [](const std::string &path) { return path.substr(5); };
        };
    }

    std::string wwid_with(const std::string &file, const std::string &content) {
        tree.remove("class/block/disk");
        tree.put("class/block/disk/" + file, content);
        return own_wwid(tree.root(), "disk").value_or("none");
    }

    void link(const std::string &name, const std::string &target) {
        std::filesystem::create_symlink(target, tree.root() + "/" + name);
    }
};

TEST_F(Disks, OnlyAnIdThatNamesOneDiskBecomesAWwid) {
    EXPECT_EQ(wwid_with("wwid", "eui.0025"), "own.eui.0025");
    EXPECT_EQ(wwid_with("dm/uuid", "LVM-abc"), "own.LVM-abc");
    EXPECT_EQ(wwid_with("md/uuid", "12-34"), "own.md-12-34");
    EXPECT_EQ(wwid_with("serial", "first"), "own.virtio-first");
    EXPECT_EQ(wwid_with("dm/uuid", "CRYPT-PLAIN-swap"), "none");
    EXPECT_EQ(wwid_with("md/uuid", "0000-0000"), "none");
    EXPECT_EQ(wwid_with("serial", ""), "none");
    EXPECT_EQ(wwid_with("size", "8"), "none");
}

TEST_F(Disks, AnIdThatDoesNotFitIsHashedWhole) {
    const std::string start(150, 'a');
    EXPECT_NE(wwid_with("wwid", start + "-1"), wwid_with("wwid", start + "-2"));
    for (const std::string &id : {start, std::string("a shared=1"), std::string("\xff")}) {
        EXPECT_THAT(wwid_with("wwid", id), testing::MatchesRegex("own\\.[0-9a-f]{16}"));
    }
}

TEST_F(Disks, APartitionIsKnownByItsDiskAndItsStart) {
    tree.put("class/block/nvme0n1/wwid", "eui.1");
    tree.put("class/block/nvme0n1/nvme0n1p1/start", "2048");
    link("class/block/nvme0n1p1", "nvme0n1/nvme0n1p1");
    EXPECT_EQ(own_wwid(tree.root(), "nvme0n1p1"), "own.eui.1-start2048");
}

TEST_F(Disks, ADisksOwnWwidIsUsedButNeverSaved) {
    tree.put("class/block/vda/serial", "first");
    const Json exported = json("export add a /dev/vda --allow any").at("exports").at(0);
    EXPECT_EQ(exported.at("wwid"), "own.virtio-first");
    EXPECT_EQ(exported.at("wwid_source"), "disk");
    EXPECT_THAT(text("save"), Not(HasSubstr("wwid")));
    EXPECT_EQ(json("export add b /dev/vda --allow any --wwid mine").at("exports").at(0).at("wwid"),
              "mine");
    expect_failure("export add c /dev/vda --allow any --wwid own.x", Failure::invalid, "own.x");
}

TEST_F(Disks, ARefusalNamesTheArrayThatHoldsTheDisk) {
    tree.put("class/block/vda/holders/md127/size", "8");
    tree.put("class/block/md127/size", "8");
    refusals["add_export"] = EBUSY;
    expect_failure("export add a /dev/vda --allow any", Failure::busy, "is part of md127");
}

TEST_F(Disks, AKernelNameGivesWayToTheBestLink) {
    const std::string dev = tree.root() + "/dev/";
    for (const char *file : {"dev/sda", "dev/sdb", "dev/by-id/wwn-other"}) {
        tree.put(file, "");
    }
    link("dev/by-id/ata-MODEL", "../sda");
    link("dev/by-id/wwn-0x5", "../sda");
    link("dev/by-id/lvm-pv-uuid-1", "../sdb");
    link("dev/by-id/wwn-dangling", "../sdc");
    EXPECT_EQ(lasting_path(dev + "sda", dev + "by-id"), dev + "by-id/wwn-0x5");
    for (const char *kept : {"by-id/ata-MODEL", "sdb", "sdc"}) {
        EXPECT_EQ(lasting_path(dev + kept, dev + "by-id"), dev + kept);
    }
    EXPECT_EQ(lasting_path(dev + "sda", dev + "none"), dev + "sda");
}

} // namespace
} // namespace ibtrs::tests
