// SPDX-License-Identifier: GPL-2.0
#include "host_with_disks.h"

#include <filesystem>

namespace ibtrs::tests {
namespace {

class ExportOwners : public HostWithDisks {
protected:
    ExportOwners() {
        plug("dm-0", "LVM-zero", "/dev/vg/a");
        plug("dm-1", "LVM-one", "/dev/vg/b");
    }

    std::string ask(const std::string &device) const {
        return "export owner " + device + " --config " + file;
    }

    void save_exports(const std::string &exports, const std::string &more = "") {
        tree.put("config.json", R"({"version": 2, "exports": [)" + exports + "]" + more + "}");
    }
};

TEST_F(ExportOwners, ARunningExportOwnsTheDiskThatItHasOpen) {
    tree.add_export("a", {{"device", "/dev/vg/b"}, {"disk", "dm-0"}});
    EXPECT_EQ(text(ask("/dev/dm-0")), "a\n");
    EXPECT_EQ(json(ask("/dev/vg/a")).at("export"), "a");
    expect_failure(ask("/dev/dm-1"), Failure::not_found, "belongs to no writable export");
    expect_failure(ask("/dev/null"), Failure::not_found, "is no block device");
}

TEST_F(ExportOwners, ASavedExportOwnsItsDiskByIdAndItsPartitionsToo) {
    tree.put("class/block/dm-0/p1/start", "2048");
    std::filesystem::create_symlink("dm-0/p1", tree.root() + "/class/block/p1");
    nodes["/dev/p1"] = "p1";
    save_exports(R"({"name": "a", "device": "/dev/vg/b", "disk_id": "LVM-zero", "allow": "any"},
        {"name": "b", "device": "/dev/vg/b", "access": "ro", "allow": "any"})");
    EXPECT_EQ(text(ask("/dev/dm-0")), "a\n");
    EXPECT_EQ(text(ask("/dev/p1")), "a\n");
    expect_failure(ask("/dev/dm-1"), Failure::not_found, "belongs to no writable export");
    EXPECT_THAT(loaded, IsEmpty());
}

TEST_F(ExportOwners, HostNamesAndMistakesElsewhereInTheFileLeaveNoDiskUnguarded) {
    save_exports(R"({"name": "broken"}, {"name": "b", "device": "/dev/vg/b", "allow": "nobody"})",
                 R"(, "sessions": [{"name": "s", "paths": ["one", "two"], "tso": 1}])");
    EXPECT_EQ(text(ask("/dev/dm-1")), "b\n");
}

TEST_F(ExportOwners, TheListOfSavedDisksStandsInForTheConfiguration) {
    const std::string list = "export saved --config " + file;
    EXPECT_EQ(text(list), "");
    save_exports(R"({"name": "a", "device": "/dev/vg/b", "disk_id": "LVM-zero", "allow": "any"},
        {"name": "b", "device": "/dev/vg/b", "allow": "any"},
        {"name": "c", "device": "/dev/vg/c", "access": "ro", "allow": "any"})");
    EXPECT_EQ(text(list), "a /dev/vg/b LVM-zero\nb /dev/vg/b -\n");
    tree.put("config.json", json(list).dump());
    EXPECT_EQ(text(ask("/dev/dm-0")), "a\n");
    EXPECT_EQ(text(ask("/dev/dm-1")), "b\n");
    tree.put("config.json", "{");
    expect_failure(list, Failure::bad_config, "is not JSON");
}

TEST_F(ExportOwners, AFileThatIsNoJsonHidesNoRunningExport) {
    tree.put("config.json", "{");
    tree.add_export("a", {{"device", "/dev/vg/a"}});
    EXPECT_THAT(warning(ask("/dev/dm-0")), HasSubstr("is not JSON"));
}

} // namespace
} // namespace ibtrs::tests
