// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/plan.h"
#include "random.h"

#include <fmt/format.h>

#include <cerrno>

namespace ibtrs::tests {
namespace {

class Applying : public FakeHost {
protected:
    std::string apply_line(const std::string &content) {
        tree.put("config.json", content);
        return "apply " + tree.root() + "/config.json";
    }

    Config running() { return config_of(reader().complete_snapshot()); }

    Strings steps_of(const Config &config, const std::string &options = "", int status = 0) {
        Strings steps;
        const Json report = json(apply_line(format_config(config)) + options, status);
        for (const Json &step : report.at("steps")) {
            steps.push_back(step.at("outcome").get<std::string>() + " " +
                            step.at("action").get<std::string>());
        }
        return steps;
    }
};

Config in_order(Config config) {
    for (SessionConfig &session : config.sessions.value()) {
        std::ranges::sort(session.paths, {}, &PathSpec::text);
        std::ranges::sort(session.devices, {}, &DeviceConfig::export_name);
    }
    return config;
}

TEST_F(Applying, LeadsFromAnyConfigurationToAnyOtherAndThenChangesNothing) {
    Random random;
    for (int round = 0; round < 40; ++round) {
        const Config wanted = random.config();
        const std::string line = apply_line(format_config(wanted));
        text(line);
        ASSERT_EQ(format_config(in_order(running())), format_config(in_order(wanted)));
        writes.clear();
        ASSERT_EQ(text(line), "Nothing to change.\n");
        ASSERT_THAT(writes, IsEmpty());
    }
}

TEST_F(Applying, WhatWasSavedChangesNothing) {
    populate();
    tree.add_session("echo");
    tree.add_export("vol1", {{"device", "/dev/vdb"}, {"wwid", "naa.1"}, {"wwid_source", "disk"}});
    const std::string file = tree.root() + "/saved.json";
    EXPECT_EQ(json("save " + file).at("sessions"), 1);
    EXPECT_EQ(text("save"), tree.get("saved.json") + "\n");
    EXPECT_THAT(tree.get("saved.json"), Not(HasSubstr("naa.1")));
    EXPECT_THAT(json("apply " + file).at("steps"), IsEmpty());
}

TEST_F(Applying, ADryRunListsTheStepsAndTouchesNothing) {
    const std::string line = apply_line(R"({"version": 1,
        "exports": [{"name": "vol0", "device": "/dev/vda", "allow": "any"}],
        "sessions": [{"name": "s", "paths": "node", "devices": [{"export": "vol0"}]}]})");
    EXPECT_EQ(text(line + " --dry-run"), "planned  export vol0: add_export /dev/vda\n"
                                         "planned  session s: map vol0 (rw)\n");
    EXPECT_THAT(writes, IsEmpty());
    EXPECT_THAT(loaded, IsEmpty());
}

TEST_F(Applying, AMistakeAtTheEndStopsWhatComesBeforeIt) {
    populate();
    expect_failure(apply_line(R"({"version": 1, "exports": [], "sessions": [{"name": "s"}]})"),
                   Failure::bad_config, "config.json: sessions[0] lacks the key \"paths\"");
    expect_failure(apply_line(R"({"version": 1, "sessions": [], "listen_port": 9})"), Failure::busy,
                   "already listens on port 1234");
    expect_failure(apply_line(R"({"version": 1, "exports": []})"), Failure::busy, "is in use");
    expect_failure("apply /dev/zero", Failure::bad_config, "is larger than 16 MiB");
    expect_failure("apply " + tree.root() + "/none", Failure::not_found, "none cannot be read");
    EXPECT_THAT(writes, IsEmpty());
}

TEST_F(Applying, AnAbsentListIsLeftAloneAndAnEmptyOneEmptied) {
    populate();
    EXPECT_THAT(steps_of({}), IsEmpty());
    EXPECT_THAT(steps_of({{}, {}, std::vector<SessionConfig>{}}), ElementsAre("done unmap"));
    EXPECT_EQ(reader().exports().size(), 1U);
}

TEST_F(Applying, PathsAndListsChangeUnderADiskThatStays) {
    populate();
    Config wanted = running();
    wanted.exports->at(0).allow = {"any"};
    wanted.sessions->at(0).paths = {parse_path("192.0.2.9")};
    EXPECT_THAT(steps_of(wanted), ElementsAre("done set_export", "done add_path",
                                              "done remove_path", "done remove_path"));
}

TEST_F(Applying, TheLastWorkingPathGoesOnlyWithForce) {
    populate();
    Config wanted = running();
    wanted.sessions->at(0).paths.clear();
    EXPECT_THAT(steps_of(wanted, "", static_cast<int>(Failure::needs_force)),
                ElementsAre("done remove_path", "failed remove_path"));
    EXPECT_THAT(steps_of(wanted, " --force"), ElementsAre("done remove_path"));
}

TEST_F(Applying, AFailureSkipsOnlyWhatBelongsToItsObject) {
    const auto session = [](const char *name) {
        return fmt::format(R"({{"name": "{}", "paths": "node", "mp_policy": "rr",
                               "devices": [{{"export": "vol0"}}]}})",
                           name);
    };
    const Config wanted = parse_config(
        fmt::format(R"({{"version": 1, "sessions": [{}, {}]}})", session("dead"), session("good")),
        "file", resolve_known_host);
    refusals["map_device session=dead"] = ETIMEDOUT;
    EXPECT_THAT(steps_of(wanted, "", static_cast<int>(Failure::unreachable)),
                ElementsAre("failed map", "skipped set_session", "done map", "done set_session"));
}

TEST_F(Applying, OneMissingExportDoesNotKeepTheSessionsOthersUnmapped) {
    const Config wanted = parse_config(R"({"version": 1, "sessions": [{"name": "s", "tos": 8,
        "paths": "192.0.2.1", "mp_policy": "rr",
        "devices": [{"export": "gone", "no_path_timeout_s": 1}, {"export": "vol1"}]}]})",
                                       "file");
    refusals["map_device session=s path=ip:192.0.2.1 export=gone"] = ENOENT;
    steps_of(wanted, "", static_cast<int>(Failure::not_found));
    EXPECT_EQ(reader().device("s/vol1").state, "running");
    EXPECT_EQ(reader().client_session("s").mp_policy, "round-robin");
}

TEST_F(Applying, AnExportThatCannotBeReplacedComesBack) {
    tree.load("ibnbd_server");
    tree.add_export("vol0");
    const Config before = running();
    Config wanted = before;
    wanted.exports->at(0).device = "/dev/mounted";
    refusals["add_export name=vol0 device=/dev/mounted"] = EBUSY;
    EXPECT_THAT(steps_of(wanted, "", static_cast<int>(Failure::busy)),
                ElementsAre("done remove_export", "failed add_export"));
    EXPECT_EQ(running(), before);
}

} // namespace
} // namespace ibtrs::tests
