// SPDX-License-Identifier: GPL-2.0
#include "host_with_disks.h"
#include "ibtrs/config.h"

#include <cerrno>

namespace ibtrs::tests {
namespace {

class SavingOver : public HostWithDisks {
protected:
    SavingOver() {
        plug("dm-0", "LVM-zero", "/dev/vg/a");
        text("export add a /dev/vg/a --allow any");
        text("map s one --path node");
        text("map s two");
        text(save);
    }

    void lose_disks() {
        tree.remove("block");
        tree.remove("kernel/ibtrs_client");
    }

    const std::string save = "save " + file;
    const Json both_disks = Strings{"disk s/one", "disk s/two"};
};

TEST_F(SavingOver, KeepsWhatIsOnlyAwayUntilItIsPruned) {
    const std::string before = tree.get("config.json");
    lose_exports();
    lose_disks();
    tree.remove("module/ibnbd_server");
    EXPECT_THAT(text(save), HasSubstr("Kept export a, which is not running. --prune drops it."));
    EXPECT_EQ(tree.get("config.json"), before);
    EXPECT_EQ(json(save + " --prune").at("dropped"),
              Json({"export a", "disk s/one", "disk s/two"}));
    EXPECT_EQ(tree.get("config.json") + "\n", text("save"));
}

TEST_F(SavingOver, DropsWhatWasRemoved) {
    text("export remove a");
    text("unmap s/one");
    lose_disks();
    const Json report = json(save);
    EXPECT_EQ(report.at("dropped"), Json({"export a", "disk s/one"}));
    EXPECT_EQ(report.at("kept"), Json({"disk s/two"}));
}

TEST_F(SavingOver, KeepsWhatWasRemovedAndThenAskedForAgain) {
    text("unmap s/one");
    text("unmap s/two");
    refusals["map_device"] = ETIMEDOUT;
    json("apply " + file, static_cast<int>(Failure::unreachable));
    EXPECT_EQ(json(save).at("kept"), both_disks);
}

TEST_F(SavingOver, KeepsWhatApplyUnmappedOnlyToMapItAgain) {
    Config wanted = parse_config(tree.get("config.json"), file);
    wanted.sessions->at(0).port = 99;
    tree.put("config.json", format_config(wanted));
    refusals["map_device"] = ETIMEDOUT;
    json("apply " + file, static_cast<int>(Failure::unreachable));
    EXPECT_EQ(json(save).at("kept"), both_disks);
}

TEST_F(SavingOver, DropsAnExportForAnotherOnlyIfThatHasItsVeryDisk) {
    lose_exports();
    plug("dm-1", "LVM-one", "/dev/vg/a");
    text("export add b /dev/vg/a --allow any");
    EXPECT_EQ(json(save).at("kept"), Json({"export a"}));
    text("export add c /dev/dm-0 --allow any");
    EXPECT_EQ(json(save).at("dropped"), Json({"export a"}));
    EXPECT_EQ(text("apply " + file), "Nothing to change.\n");
}

TEST_F(SavingOver, NeverLosesCommentsWithoutAWord) {
    const std::string annotated = "# ask Kim first\n" + tree.get("config.json");
    tree.put("config.json", annotated);
    EXPECT_EQ(text(save), "");
    EXPECT_EQ(tree.get("config.json"), annotated);
    text("unmap s/one");
    EXPECT_THAT(warning(save), HasSubstr("has lost its comments"));
    EXPECT_EQ(tree.get("config.json.old"), annotated);
    EXPECT_FALSE(has_comments(R"({"wwid": "#1 // /* */", "allow": [1,],})"));
}

TEST_F(SavingOver, SetsAsideAFileThatItCannotRead) {
    tree.put("config.json", "{ oops");
    EXPECT_THAT(warning(save), HasSubstr("cannot be read"));
    EXPECT_EQ(tree.get("config.json.old"), "{ oops");
}

} // namespace
} // namespace ibtrs::tests
