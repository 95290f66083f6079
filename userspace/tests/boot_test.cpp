// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"

#include <cerrno>

namespace ibtrs::tests {
namespace {

class Booting : public FakeHost {
protected:
    Outcome boot(const std::string &lists) {
        tree.put("config.json", R"({"version": 1, )" + lists + "}");
        return run({"apply", "--keep-trying", tree.root() + "/config.json"});
    }

    const std::string two_servers = R"("sessions": [
        {"name": "late", "paths": "192.0.2.1", "mp_policy": "rr", "devices": [{"export": "a"}]},
        {"name": "good", "paths": "node", "devices": [{"export": "b"}]}])";
};

TEST_F(Booting, GoesOnWithoutAServerAndMapsItsDiskWhenItReturns) {
    refusals["map_device session=late"] = ETIMEDOUT;
    std::vector<double> pauses;
    on_pause = [&](double seconds) {
        EXPECT_EQ(statuses.back(), "Still trying: session late got no answer from 192.0.2.1");
        EXPECT_TRUE(reader().find_device("good/b"));
        pauses.push_back(seconds);
        if (pauses.size() == 5) {
            refusals.clear();
        }
    };
    const Outcome outcome = boot(two_servers);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(pauses, ElementsAre(1, 2, 4, 8, 8));
    EXPECT_EQ(reader().client_session("late").mp_policy, "round-robin");
    EXPECT_EQ(outcome.out.find("failed"), outcome.out.rfind("failed")) << outcome.out;
    EXPECT_THAT(statuses.back(), HasSubstr("Applied"));
}

TEST_F(Booting, LeavesAloneWhatAnOperatorDoesMeanwhile) {
    refusals["map_device session=late"] = ECONNREFUSED;
    on_pause = [&](double) {
        refusals.clear();
        text("unmap good/b");
        text("map own c --path 192.0.2.9");
        text("map late a --path 192.0.2.1");
    };
    EXPECT_EQ(boot(two_servers).status, 0);
    EXPECT_FALSE(reader().find_device("good/b"));
    EXPECT_TRUE(reader().find_device("own/c"));
}

TEST_F(Booting, AMissingDiskHoldsBackNoOtherExport) {
    adjust = [](System &host) {
        host.is_block_device = [](const std::string &path) { return path != "/dev/late"; };
    };
    refusals["add_export name=a"] = ENOENT;
    on_pause = [&](double) {
        EXPECT_EQ(reader().exports().size(), 1U);
        refusals.clear();
    };
    const Outcome outcome =
        boot(R"("exports": [{"name": "a", "device": "/dev/late", "allow": "any"},
        {"name": "b", "device": "/dev/vdb", "allow": "any"}])");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(reader().exports().size(), 2U);
}

TEST_F(Booting, WaitsForANameServer) {
    bool resolves = false;
    adjust = [&](System &host) {
        host.resolve = [&](const std::string &name) {
            return resolve_known_host(resolves ? name : "unknown");
        };
    };
    on_pause = [&](double) { resolves = true; };
    EXPECT_EQ(boot(two_servers).status, 0);
    EXPECT_THAT(statuses, ElementsAre(HasSubstr("cannot be resolved"), HasSubstr("Applied")));
}

TEST_F(Booting, FailsAtOnceIfTimeCannotHelp) {
    EXPECT_EQ(boot(R"("session": [])").status, static_cast<int>(Failure::bad_config));
    refusals["map_device session=late"] = EINVAL;
    EXPECT_EQ(boot(two_servers).status, static_cast<int>(Failure::invalid));
    EXPECT_THAT(statuses, IsEmpty());
}

TEST_F(Booting, SavingNamesWhatTheNextBootWillLack) {
    boot(two_servers);
    const std::string save = "save " + tree.root() + "/config.json";
    text("unmap late/a");
    EXPECT_EQ(text(save), "Dropped disk late/a, which is not running.\n");
    EXPECT_EQ(text(save), "");
}

} // namespace
} // namespace ibtrs::tests
