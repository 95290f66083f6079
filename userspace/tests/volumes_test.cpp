// SPDX-License-Identifier: GPL-2.0
// What needs LVM itself is tested in guests.
#include "fake_host.h"

namespace ibtrs::tests {
namespace {

class HostWithVolumes : public FakeHost {
protected:
    HostWithVolumes() {
        adjust = [this](System &host) {
            host.volume_folder = tree.root() + "/volumes";
            host.examine_pool = [this](const std::string &) { return pool; };
        };
        tree.load("ibnbd_server");
        tree.put("volumes/vm1.json", first_version);
        tree.add_export("vm1", {{"device", "/dev/vg0/vm1"}, {"disk_id", "LVM-abc"}});
    }

    Strings complaints(const char *severity) {
        Strings found;
        const Json report = Json::parse(run({"doctor", "--json"}).out);
        for (const Json &finding : report.at("findings")) {
            if ((finding["check"] == "pool" || finding["check"] == "export") &&
                finding["severity"] == severity) {
                found.push_back(finding["message"]);
            }
        }
        return found;
    }

    /// Every later release must read this.
    const std::string first_version = R"({
        "version": 1, "pool": "vg0/thin", "tag": "ibtrs-0123456789abcdef", "size_bytes": 1073741824,
        "is_snapshot": true, "origin": "base", "id": "0123", "origin_id": "4567",
        "listen_port": 1234, "tcp_port": 1244,
        "export": {"name": "vm1", "device": "/dev/vg0/vm1", "allow": ["any"], "access": "rw",
                   "shared": false, "rtrs": false, "disk_id": "LVM-abc"}})";
    Pool pool{"vg0/thin", "running", 1000, 100, 100, 10};
};

TEST_F(HostWithVolumes, AFileAsAnEditorSavesItIsReadAlike) {
    const Json clean = json("volume list");
    EXPECT_EQ(clean["volumes"][0]["origin"], "base");
    EXPECT_EQ(clean["volumes"][0]["state"], "running");
    tree.put("volumes/vm1.json", "\xef\xbb\xbf# mine\r\n" + first_version + "\r\n");
    EXPECT_EQ(json("volume list"), clean);
}

TEST_F(HostWithVolumes, NamesThatCouldBeMisreadAreRefused) {
    for (const char *name :
         {"../x", "a/b", "a:b", "a@b", "a+new", "$(x)", "a%k", ".", "_a", "a\xc3\xa4"}) {
        expect_failure(std::string("volume remove ") + name, Failure::invalid, "a volume's name");
    }
    for (const char *text : {"vg0", "vg0/", "/thin", "vg0/a/b", "vg0/-x", "@tag/x", "vg0/.."}) {
        expect_failure(std::string("volume create a --size 1G --allow any --pool ") + text,
                       Failure::invalid, "the pool");
    }
    expect_failure("volume create a --pool a/b --allow any --size 20", Failure::invalid,
                   "20 bytes");
    expect_failure("volume create a --pool a/b --allow any --size big", Failure::invalid, "--size");
    expect_failure("volume create a --pool a/b --size 1G", Failure::invalid, "--allow is required");
}

TEST_F(HostWithVolumes, AConfigurationNeitherHoldsNorRemovesAVolume) {
    const std::string file = tree.root() + "/config.json";
    EXPECT_EQ(json("save " + file)["exports"], 0);
    EXPECT_THAT(json("apply " + file)["steps"], IsEmpty());
    tree.put("config.json",
             R"({"version": 1, "exports": [{"name": "vm1", "device": "/dev/a", "allow": "any"}]})");
    EXPECT_EQ(json("apply " + file, 4)["steps"].size(), 1);
    expect_failure("export add vm1 /dev/a --allow any", Failure::exists, "belongs to the volume");
    EXPECT_THAT(writes, IsEmpty());
}

TEST_F(HostWithVolumes, AChangeToItsExportIsKept) {
    text("export set vm1 --allow 192.0.2.7 --max-iops 10");
    const Json kept = Json::parse(tree.get("volumes/vm1.json"));
    EXPECT_EQ(kept["export"]["max_iops"], 10);
    EXPECT_THAT(kept["export"]["allow"].dump(), HasSubstr("192.0.2.7"));
    EXPECT_EQ(kept["tag"], "ibtrs-0123456789abcdef");
}

TEST_F(HostWithVolumes, TheDoctorWarnsBeforeAPoolIsFull) {
    EXPECT_THAT(complaints("warning"), IsEmpty());
    pool.data_used_bytes = 800;
    pool.metadata_used_bytes = 95;
    EXPECT_THAT(complaints("warning"), ElementsAre("pool vg0/thin has used 80% of its data"));
    EXPECT_THAT(complaints("problem"), ElementsAre("pool vg0/thin has used 95% of its metadata"));
    EXPECT_THAT(text("metrics"),
                HasSubstr(R"(ibnbd_pool_used_bytes{kind="data",pool="vg0/thin"} 800)"));
}

TEST_F(HostWithVolumes, AStoppedVolumeAndACopiedOrLaterFileAreNamed) {
    tree.remove("kernel/ibnbd_server/exports/vm1");
    tree.put("volumes/copy.json", first_version);
    tree.put("volumes/later.json", R"({"version": 2})");
    EXPECT_THAT(complaints("problem"),
                ElementsAre(HasSubstr("vm1 is missing: its volume is stopped"),
                            HasSubstr("export.name is not the file's own"),
                            HasSubstr("later.json: version cannot be")));
    expect_failure("volume remove copy", Failure::bad_config, "is not the file's own");
    EXPECT_EQ(json("volume list")["warnings"].size(), 2);
}

} // namespace
} // namespace ibtrs::tests
