// SPDX-License-Identifier: GPL-2.0
// What the tool shows of a mirror. The service itself is tested in guests.
#include "fake_host.h"
#include "mirror/run_files.h"

namespace ibtrs::tests {
namespace {

class HostWithMirror : public FakeHost {
protected:
    HostWithMirror() {
        files.write(mirror::Wish{{"db", {"left/db", "right/db"}, "third/db"}});
        files.write(mirror::Journal{.status = copying});
    }

    const Mirror copying{.name = "db",
                         .state = "copying",
                         .reason = "right/db is \"copying\"\x1b[2J",
                         .next_step = "Wait.",
                         .node = "/dev/ibtrs/db",
                         .activity = "copying",
                         .progress = 0.25,
                         .seconds_left = 90,
                         .members = {{"left/db", false, "current"},
                                     {"right/db", false, "copying"},
                                     {"third/db", true, "present"}}};
    const mirror::RunFiles files{system(), "db"};
    Descriptor service = files.lock(mirror::Actor::monitor);
};

TEST_F(HostWithMirror, ACopyShowsEverywhereWithItsProgress) {
    const Json shown = json("mirror status db")["mirrors"][0];
    EXPECT_EQ(shown["progress"], 0.25);
    EXPECT_EQ(shown["seconds_left"], 90);
    for (const Strings &command : {Strings{"mirror", "status"}, {"status"}, {"doctor"}}) {
        const std::string out = run(command).out;
        EXPECT_THAT(out, HasSubstr("25%")) << command[0];
        EXPECT_THAT(out, Not(HasSubstr("\x1b"))) << command[0];
    }
    const std::string metrics = text("metrics");
    EXPECT_THAT(metrics, HasSubstr(R"(ibnbd_mirror_state{mirror="db",state="copying"} 1)"));
    EXPECT_THAT(metrics, HasSubstr(R"(ibnbd_mirror_remaining_seconds{mirror="db"} 90)"));
}

TEST_F(HostWithMirror, WithoutItsServiceItIsUnattended) {
    service = Descriptor(-1);
    EXPECT_EQ(json("mirror status")["mirrors"][0]["state"], "unattended");
    EXPECT_THAT(json("doctor", 15).dump(), HasSubstr("systemctl start ibtrs-mirrors"));
}

TEST_F(HostWithMirror, ItIsSavedWithItsMembers) {
    const Json saved = Json::parse(text("save"));
    EXPECT_EQ(saved["version"], 2);
    EXPECT_EQ(saved["mirrors"], Json::parse(R"([
        {"name": "db", "legs": ["left/db", "right/db"], "witness": "third/db"}])"));
}

TEST_F(HostWithMirror, WrongMembersAreRefusedBeforeAnythingIsMapped) {
    expect_failure("mirror create x --leg a/x --leg a/x", Failure::invalid, "one member twice");
    expect_failure("mirror create x --leg a/x --leg x", Failure::invalid, "cannot be \"x\"");
    expect_failure("mirror create ../x --leg a/x --leg b/x", Failure::invalid, "mirror's name");
    expect_failure("mirror create x --leg a/x --leg b/x --leg c/x --witness d/x", Failure::invalid,
                   "needs no witness");
    expect_failure("mirror create db --leg a/x --leg b/x", Failure::exists, "other members");
    expect_failure("mirror grow other", Failure::not_found, "has not been started");
    EXPECT_THAT(writes, IsEmpty());
}

} // namespace
} // namespace ibtrs::tests
