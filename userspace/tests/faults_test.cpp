// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"

#include <fmt/format.h>

namespace ibtrs::tests {
namespace {

/// Each fault must show in status, doctor, metrics and events.
class Faults : public FakeHost {
protected:
    Faults() {
        populate();
        tree.put("class/infiniband/rxe0/ports/1/state", "4: ACTIVE");
        tree.put("class/infiniband/rxe0/ports/1/gid_attrs/ndevs/0", "eth0");
        tree.put("class/net/eth0/mtu", "9000");
        adjust = [this](System &host) {
            host.find_route = [](const PathSpec &) { return Route{"eth0", {}, {}}; };
            host.largest_packet = [this](const PathSpec &, std::int64_t) { return passes; };
        };
    }

    /// The one finding that is not ok, as "<severity> <check>: <message>. <next step>".
    std::string finding() {
        const Outcome outcome = run({"doctor", "--json"});
        const Json report = Json::parse(outcome.out);
        std::string lines;
        for (const Json &found : report.at("findings")) {
            if (found.at("severity") != "ok") {
                lines += fmt::format("{} {}: {}. {}\n", found.value("severity", ""),
                                     found.value("check", ""), found.value("message", ""),
                                     found.value("next_step", ""));
            }
        }
        EXPECT_EQ(outcome.status != 0, lines.find("problem ") != std::string::npos) << lines;
        return lines;
    }

    void expect_shown(const std::string &reason, const std::string &doctor,
                      const std::string &metric) {
        SCOPED_TRACE(metric);
        EXPECT_THAT(text("status"), HasSubstr(reason));
        EXPECT_THAT(finding(), testing::AllOf(HasSubstr(reason), testing::ContainsRegex(doctor)));
        EXPECT_THAT(text("metrics"), HasSubstr("\n" + metric + "\n"));
        EXPECT_THAT(text("events --existing --timeout 0"), HasSubstr(reason + "\n"));
    }

    void set_fault(const std::string &folder, const char *state, const char *cause) {
        tree.put(folder + "/state", fmt::format("{}: {}", state, words));
        tree.put(folder + "/cause", cause);
    }

    Json event_of(std::string variables) {
        std::ranges::replace(variables, '|', '\0');
        events = {parse_uevent(variables).value()};
        return json("events --count 1");
    }

    const std::string words = "what: the kernel says";
    const std::string export_folder = "kernel/ibnbd_server/exports/vol0";
    std::optional<std::int64_t> passes = 9000;
};

TEST_F(Faults, NoneShowOnAHealthyHost) {
    tree.load_transport_server();
    EXPECT_EQ(finding(), "");
    EXPECT_THAT(text("metrics"), Not(testing::ContainsRegex("_fault\\{[^}]*\\} 1")));
}

TEST_F(Faults, OfAnExport) {
    for (const auto &[state, cause, doctor] : std::vector<std::array<const char *, 3>>{
             {"stalled", "stalled", "^problem export.*export remove vol0 --force"},
             {"missing", "missing", "^problem export.*export rescan vol0"},
             {"missing", "another_disk", "^problem export.*the right disk"},
             {"running", "shrunk", "^problem export.*Grow it back"},
             {"running", "block_size", "^problem export.*map it again"},
             {"running", "read_only", "^problem export.*blockdev --setrw"},
             {"running", "unsupported", "^warning export.*do without it"},
             {"running", "media_error", "^problem export.*Replace the disk"},
             {"running", "no_space", "^problem export.*Grow its pool"},
             {"running", "not_allowed", "^problem export.*--allow-add"},
             {"running", "record", "^problem export.*its record"},
             {"running", "another_writer", "^warning export.*that lost it must unmount"},
             {"running", "evicted", "^warning export.*that lost it must unmount"},
             {"running", "of_a_later_release", "^problem export.*dmesg"}}) {
        set_fault(export_folder, state, cause);
        expect_shown(
            words, doctor,
            fmt::format(R"(ibnbd_export_fault{{cause="{}",device="/dev/vda",export="vol0"}} 1)",
                        cause));
        EXPECT_THAT(text("export list"), HasSubstr(fmt::format("vol0 is {}: {}", state, words)));
    }
}

TEST_F(Faults, OfADevice) {
    for (const auto &[state, cause, doctor] : std::vector<std::array<const char *, 3>>{
             {"stalled", "stalled", "^problem device.*On the server: Look at the disk"},
             {"waiting", "missing", "^problem device.*On the server: Bring the disk back"},
             {"waiting", "not_allowed", "^problem device.*export set vol0 --allow-add"},
             {"waiting", "lease", "^problem device.*export evict vol0"},
             {"waiting", "draining", "^problem device.*Earlier I/O"},
             {"running", "read_only", "^problem device.*blockdev --setrw"},
             {"running", "unsupported", "^warning device"},
             {"running", "media_error", "^problem device.*Replace the disk"},
             {"running", "no_space", "^problem device.*Grow its pool"},
             {"failed", "shrunk", "^problem device.*device revive ibnbd0"},
             {"failed", "block_size", "^problem device.*map it again"},
             {"failed", "another_disk", "^problem device.*Check which disk"},
             {"failed", "another_writer", "^problem device.*Another client wrote"},
             {"failed", "held", "^problem device.*Another client has it"},
             {"failed", "evicted", "^problem device.*fenced"},
             {"failed", "lost_writes", "^problem device.*check its file system"},
             {"failed", "removed", "^problem device.*device revive ibnbd0"}}) {
        set_fault("block/ibnbd0/ibnbd", state, cause);
        expect_shown(
            words, doctor,
            fmt::format(
                R"(ibnbd_device_fault{{cause="{}",device="ibnbd0",export="vol0",session="store"}} 1)",
                cause));
        // As in 0.1, `failure` means that it has failed.
        EXPECT_EQ(reader().device("ibnbd0").failure.has_value(), std::string(state) == "failed");
    }
}

TEST_F(Faults, OfAPath) {
    const auto metric = [](const char *cause) {
        return fmt::format(
            R"(ibtrs_path_fault{{cause="{}",path="ip:192.0.2.1",session="store",side="client"}} 1)",
            cause);
    };
    tree.put(first_path + "/standby", "recovering: it is new");
    EXPECT_EQ(finding(), "");
    for (const char *cause : {"lossy", "flapping"}) {
        tree.put(first_path + "/standby", fmt::format("{}: {}", cause, words));
        expect_shown(words, "^problem path.*on standby.*Check its cable", metric(cause));
        EXPECT_THAT(text("path list"),
                    testing::ContainsRegex(fmt::format("192.0.2.1 +{} ", cause)));
    }
    // Its standby must not hide why it is down.
    const std::string narrow =
        "frames of 1024 bytes pass, but those of 4096 are lost; check the MTU";
    tree.put(first_path + "/state", "disconnected");
    tree.put(first_path + "/detail", "reconnecting: " + narrow);
    expect_shown(narrow, "^problem path.*Use one MTU", metric("mtu"));
}

TEST_F(Faults, OfAPathAsItsServerHearsOfIt) {
    tree.put(served_folder + "/path_fault", words);
    expect_shown(
        words, "^problem path: the client of session store@0123abcd",
        R"(ibtrs_session_path_fault{cause="other",session="store@0123abcd",side="server"} 1)");
}

TEST_F(Faults, OfAnMtuAreMeasuredUnlessNothingAnswers) {
    passes = 1500;
    EXPECT_THAT(finding(), testing::ContainsRegex("^problem mtu.*MTU 9000.*passes has 1500 bytes"));
    passes.reset();
    EXPECT_EQ(finding(), "");
}

TEST_F(Faults, OfAServer) {
    const std::string reason = "no export allows ip:192.0.2.9";
    const std::string folder = tree.load_transport_server(
        {{"state", "refusing: " + reason}, {"refusals", "not_allowed 3"}});
    tree.put("kernel/ibnbd_server/refusals", "held 2");
    expect_shown(reason, "^warning server.*--allow-add",
                 R"(ibtrs_server_refusals_total{cause="not_allowed"} 3)");
    tree.put(folder + "/state", "running");
    tree.put(folder + "/memory_used", "1048576000");
    EXPECT_THAT(finding(), HasSubstr("warning server: sessions hold 1000 of the 1024 MiB"));
    EXPECT_THAT(text("metrics"),
                testing::AllOf(HasSubstr("\nibtrs_server_memory_bytes 1048576000\n"),
                               HasSubstr("\nibnbd_server_refusals_total{cause=\"held\"} 2\n")));
}

TEST_F(Faults, OfARecordAndPastErrorsAreWarnings) {
    tree.put(export_folder + "/record_state", "none");
    EXPECT_THAT(finding(), testing::ContainsRegex("^warning export.*has no record"));
    tree.put(export_folder + "/record_state", "damaged");
    set_fault(export_folder, "running", "record");
    EXPECT_THAT(finding(), testing::ContainsRegex("^warning export.*no earlier writer"));
    tree.put(export_folder + "/errors", "media 0\nother 4");
    EXPECT_THAT(finding(), HasSubstr("has had 4 I/O errors"));
    EXPECT_THAT(text("metrics"), HasSubstr(R"(export="vol0",kind="other"} 4)"));
}

TEST_F(Faults, ComeWithTheirCauseAndReasonInUevents) {
    const auto gist = [this](const std::string &variables) {
        const Json event = event_of("ACTION=change|SUBSYSTEM=" + variables);
        return Json::array({event.at("object"), event.at("cause"), event.at("reason")}).dump();
    };
    EXPECT_EQ(gist("ibnbd_client|IBNBD_EXPORT=v|IBNBD_CAUSE=shrunk|IBNBD_REASON=a b=c"),
              R"(["device","shrunk","a b=c"])");
    EXPECT_EQ(gist("ibnbd_server|IBNBD_EXPORT=v|IBNBD_CAUSE=stalled|IBNBD_REASON=slow"),
              R"(["export","stalled","slow"])");
    EXPECT_EQ(gist("ibnbd_server|IBNBD_REFUSED=s: held|IBNBD_EXPORT=v|IBNBD_CAUSE=stalled"),
              R"(["export","refused","s: held"])");
    EXPECT_EQ(gist("ibtrs_client|IBTRS_SESSION=s|IBTRS_PATH=p|IBTRS_REASON=it flaps"),
              R"(["path",null,"it flaps"])");
    EXPECT_EQ(gist("ibtrs_server|IBTRS_REASON=a stranger"), R"(["server",null,"a stranger"])");
}

} // namespace
} // namespace ibtrs::tests
