// SPDX-License-Identifier: GPL-2.0
#include "host_with_disks.h"
#include "ibtrs/config.h"

#include <cerrno>

namespace ibtrs::tests {
namespace {

class ApplyingSlips : public HostWithDisks {
protected:
    ApplyingSlips() {
        populate();
        wanted = config_of(reader().snapshot());
    }

    Strings outcomes(const std::string &options, int status) {
        tree.put("config.json", format_config(wanted));
        const Json report = json("apply " + file + options, status);
        Strings steps;
        for (const Json &step : report.at("steps")) {
            steps.push_back(step.at("outcome").get<std::string>() + " " +
                            step.at("action").get<std::string>());
        }
        return steps;
    }

    Strings rehearsed(Failure failure) {
        Strings steps = outcomes(" --dry-run", static_cast<int>(failure));
        EXPECT_THAT(writes, IsEmpty());
        return steps;
    }

    void want_export(const std::string &name) {
        wanted.exports->push_back(
            {.name = name, .device = "/dev/vg/" + name, .allow = {"any"}, .wwid = {}});
    }

    Config wanted;
};

TEST_F(ApplyingSlips, APathsSourceIsNamedAndDroppedInPlace) {
    tree.put(first_path + "/spec", "ip:192.0.2.1");
    wanted.sessions->at(0).paths.at(1).source.reset();
    EXPECT_THAT(outcomes("", 0), ElementsAre("done set_path", "done set_path"));
    EXPECT_THAT(writes,
                ElementsAre("set_source ip:192.0.2.2,ip:192.0.2.1", "set_source ip:198.51.100.1"));
    EXPECT_THAT(outcomes("", 0), IsEmpty());
}

TEST_F(ApplyingSlips, OfTwoPathsToOneDestinationTheWorkingOneStays) {
    tree.put(first_path + "/state", "disconnected");
    tree.add_path("store", "192.0.2.3,192.0.2.1");
    wanted.sessions->at(0).paths = {parse_path("192.0.2.1")};
    EXPECT_THAT(outcomes("", 0),
                ElementsAre("done remove_path", "done remove_path", "done set_path"));
    EXPECT_EQ(reader().client_session("store").paths.at(0).source, "ip:192.0.2.3");
    EXPECT_THAT(outcomes("", 0), IsEmpty());
}

TEST_F(ApplyingSlips, AMissingDiskStopsOnlyItsOwnExport) {
    plug("dm-0", "LVM-b", "/dev/vg/b");
    want_export("a");
    want_export("b");
    EXPECT_THAT(rehearsed(Failure::not_found),
                ElementsAre("failed add_export", "planned add_export"));
    EXPECT_THAT(outcomes("", static_cast<int>(Failure::not_found)),
                ElementsAre("failed add_export", "done add_export"));
}

TEST_F(ApplyingSlips, AnExportIsNotRemovedForASuccessorThatHasNoDisk) {
    wanted.exports->at(0).device = "/dev/typo";
    EXPECT_THAT(outcomes(" --force", static_cast<int>(Failure::not_found)),
                ElementsAre("failed add_export"));
    EXPECT_THAT(writes, IsEmpty());
}

TEST_F(ApplyingSlips, AListedDiskThatHasFailedIsNotNothingToChange) {
    tree.put("block/ibnbd0/ibnbd/state", "failed: another writer has had the export");
    EXPECT_THAT(outcomes("", static_cast<int>(Failure::unhealthy)),
                ElementsAre("failed check_device"));
    EXPECT_THAT(run({"apply", file}).out, HasSubstr("ibnbd0 has failed: another writer"));
    tree.put("block/ibnbd0/ibnbd/state", "unreachable");
    EXPECT_THAT(run({"apply", file}).out, HasSubstr("ibnbd0 is unreachable"));
    EXPECT_THAT(writes, IsEmpty());
}

TEST_F(ApplyingSlips, ADryRunForeseesADiskThatIsClaimedOrReadOnly) {
    plug("dm-0", "LVM-a", "/dev/vg/a");
    want_export("a");
    claims["/dev/vg/a"] = EBUSY;
    EXPECT_THAT(rehearsed(Failure::busy), ElementsAre("failed add_export"));
    claims["/dev/vg/a"] = EROFS;
    EXPECT_THAT(rehearsed(Failure::refused), ElementsAre("failed add_export"));
}

TEST_F(ApplyingSlips, ADryRunForeseesWhatASessionRefuses) {
    SessionConfig &session = wanted.sessions->at(0);
    session.paths.clear();
    EXPECT_THAT(rehearsed(Failure::needs_force),
                ElementsAre("planned remove_path", "failed remove_path"));
    session.settings["user_queue_depth"] = "129";
    EXPECT_THAT(rehearsed(Failure::invalid), testing::Contains("failed set_session"));
    wanted.sessions->clear();
    tree.put("block/ibnbd0/ibnbd/openers", "1");
    EXPECT_THAT(rehearsed(Failure::busy), ElementsAre("failed unmap"));
    EXPECT_THAT(outcomes(" --dry-run --force", 0), ElementsAre("planned unmap"));
}

TEST_F(ApplyingSlips, TwoOfTheServersAddressesInOnePathAreWarnedOf) {
    adjust = [](System &host) {
        host.find_route = [](const PathSpec &path) {
            const bool is_foreign = path.source && !path.source->bare().ends_with(".2");
            return is_foreign ? std::nullopt : std::optional(Route{"eth0", {}, {}});
        };
    };
    const std::string slip = "192.0.2.1,198.51.100.1";
    const auto advice = HasSubstr("--path 192.0.2.1 --path 198.51.100.1");
    wanted.sessions->at(0).paths.push_back(parse_path(slip));
    tree.put("config.json", format_config(wanted));
    EXPECT_THAT(warning("apply --dry-run " + file), advice);
    EXPECT_THAT(warning("path add store " + slip), advice);
    text("map good a --path 192.0.2.2,192.0.2.1");
    refusals["map_device"] = EADDRNOTAVAIL;
    EXPECT_THAT(run({"map", "s", "a", "--path", slip}).err, advice);
    EXPECT_THAT(
        json("map s a --path " + slip, static_cast<int>(Failure::unreachable)).at("warnings").at(0),
        advice);
}

} // namespace
} // namespace ibtrs::tests
