// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"

#include <fmt/format.h>

#include <cerrno>

namespace ibtrs::tests {
namespace {

/// The reasons are worded as the modules word them.
class KernelRefusals : public FakeHost {
protected:
    void refuse(const std::string &write, int error_number, const std::string &words) {
        refusals = {{write, error_number}};
        tree.put("kernel/ibtrs_core/last_refusal", fmt::format("{} {}", error_number, words));
    }

    void refuse_map(int error_number, const char *cause, const char *reason) {
        refuse("map_device", error_number,
               fmt::format("{} map_device: export v on session s: {}", cause, reason));
    }

    const std::string map_line = "map s v --path node,store";
};

TEST_F(KernelRefusals, TheCauseOfAMapsIsNotGuessedFromItsErrno) {
    refuse_map(ENOENT, "missing", "the server's disk is gone");
    expect_failure(map_line, Failure::not_found, "cannot be mapped: the server's disk is gone");
    refuse_map(ENOENT, "no_export", "the server has no such export");
    expect_failure(map_line, Failure::not_found, "export v does not exist on 192.0.2.1");
    refuse_map(EBUSY, "evicted", "the server's operator has evicted this client");
    expect_failure(map_line, Failure::busy, "has evicted this client");
    refuse_map(EBUSY, "held", "another writer has the export: session db@1 of host kim");
    expect_failure(map_line, Failure::busy, "has another writer: session db@1 of host kim");
    refuse_map(EMSGSIZE, "no_path", "frames of 1024 bytes pass, but those of 4096 are lost");
    expect_failure(map_line, Failure::unreachable, "frames of 1024 bytes pass");
}

TEST_F(KernelRefusals, AnAllowListsNamesTheAddressesInUseAndTheExportThatBarsOthers) {
    refuse_map(EACCES, "not_allowed",
               "kim is not allowed to use export v from ip:192.0.2.2; export w keeps the session "
               "from using ip:198.51.100.2");
    const Json error = json(map_line, static_cast<int>(Failure::refused)).at("error");
    EXPECT_EQ(
        error.at("message"),
        "export v does not allow 192.0.2.2; export w keeps the session from using 198.51.100.2");
    EXPECT_THAT(error.at("next_step"), HasSubstr("export set v --allow-add"));
}

TEST_F(KernelRefusals, AnExportsTellsItsDiskFromItsRecord) {
    const std::string add = "export add a /dev/vda --allow any";
    refuse("add_export", EBUSY, "disk add_export: /dev/vda is mounted; free it");
    expect_failure(add, Failure::busy, "cannot use /dev/vda, which is mounted");
    refuse("add_export", EBUSY, "record add_export: /r is the record of export b; give another");
    const Json error = json(add, static_cast<int>(Failure::busy)).at("error");
    EXPECT_EQ(error.at("cause"), "was refused by the kernel: /r is the record of export b");
    EXPECT_EQ(error.at("next_step"), "Next, give another.");
    refuse("add_export", EEXIST, "other add_export: export a exists; choose another name");
    expect_failure(add, Failure::exists, "export a exists already");
}

TEST_F(KernelRefusals, ALineThatIsAboutAnotherErrorOrMalformedIsPassedOver) {
    refusals["map_device"] = EROFS;
    for (const char *line : {"", "30", "30 read_only", "x y z", "2 missing the disk is gone"}) {
        tree.put("kernel/ibtrs_core/last_refusal", line);
        expect_failure(map_line, Failure::refused, "export v is read-only");
    }
}

TEST_F(KernelRefusals, ARevivalsSaysWhatElseIsWrong) {
    populate();
    tree.put("block/ibnbd0/ibnbd/state", "failed: it has shrunk");
    refuse("revive", EIO, "other revive: ibnbd0 has failed again: another writer");
    expect_failure("device revive ibnbd0 --force", Failure::failed, "ibnbd0 has failed again");
    refuse("revive", EINPROGRESS, "other revive: ibnbd0 still waits for its export");
    expect_failure("device revive ibnbd0 --force", Failure::timed_out, "ibnbd0 still waits");
}

} // namespace
} // namespace ibtrs::tests
