// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/text.h"
#include "ibtrsctl/command.h"
#include "random.h"

#include <set>
#include <sstream>

namespace ibtrs::tests {
namespace {

using CommandLine = FakeHost;

TEST_F(CommandLine, TakesJsonBeforeWithinAndAfterTheCommand) {
    populate();
    const std::string before = text("--json path list store");
    EXPECT_EQ(Json::parse(before).at("kind"), "path_list");
    for (const char *line : {"path --json list store", "path list --json store",
                             "--json path list store --json", "path list --json -- store"}) {
        EXPECT_EQ(text(line), before) << line;
    }
}

TEST_F(CommandLine, AMistakeIsNamed) {
    constexpr Failure invalid = Failure::invalid;
    expect_failure("", invalid, "ibtrsctl needs a command");
    expect_failure("session", invalid, "session needs a command");
    expect_failure("sesion list", invalid, "ibtrsctl has no command \"sesion\"");
    expect_failure("path drop a b", invalid, "path has no command \"drop\"");
    expect_failure("status --verbose", invalid, "status has no option \"--verbose\"");
    expect_failure("status doctor", invalid, "status has no use for \"doctor\"");
    expect_failure("path add store", invalid, "PATH is required");
    expect_failure("export add vol0 /dev/vda", invalid, "--allow is required");
    expect_failure("map a b --port 1 --port 2", invalid, "--port");
    expect_failure("unmap ibnbd0 --force=false", invalid, "force");
    expect_failure("top --interval nan", invalid, "--interval cannot be \"nan\"");
    expect_failure("top --count 0", invalid, "--count cannot be \"0\"");
    expect_failure("wait session a --timeout -1", invalid, "--timeout cannot be \"-1\"");
    EXPECT_THAT(writes, IsEmpty());
}

TEST_F(CommandLine, AnObjectMayBeNamedLikeACommand) {
    for (const std::string name : {"status", "list", "add"}) {
        tree.add_session(name);
        tree.add_path(name, "192.0.2.1");
        EXPECT_EQ(json("path list " + name).at("client_paths").at(0).at("session"), name);
    }
}

TEST_F(CommandLine, EveryCommandHasHelpThatNamesItsParameters) {
    for (const ibtrsctl::Command &command : ibtrsctl::commands()) {
        const std::string help = text(command.name + " --help");
        EXPECT_THAT(help, HasSubstr(command.summary));
        for (const ibtrsctl::Parameter &parameter : command.parameters) {
            EXPECT_THAT(help, HasSubstr(parameter.name));
        }
    }
    EXPECT_EQ(text("--version"), "ibtrsctl " IBTRS_VERSION "\n");
}

TEST_F(CommandLine, EveryExampleIsAccepted) {
    // The system is opened once the line has been parsed, so nothing runs.
    const auto stop = [](const std::string &) -> System {
        throw Error(Failure::unsupported, "the line", "was parsed", "");
    };
    for (const ibtrsctl::Command &command : ibtrsctl::commands()) {
        const std::string line = command.name + " " + command.example;
        const auto words = split(line);
        std::ostringstream out;
        ibtrsctl::run({words.begin(), words.end()}, {out, out, false, false, false, stop});
        EXPECT_THAT(out.str(), HasSubstr("the line was parsed")) << line;
    }
}

TEST_F(CommandLine, AnyArgumentGivesOneJsonDocumentAndAKnownStatus) {
    populate();
    Random random;
    for (int round = 0; round < 100; ++round) {
        Strings words{"--json", "path", "list", "store"};
        words.resize(1 + random.below(4));
        words.push_back(random.chance() ? random.bytes(12) : random.damaged("--sysfs-root=store"));
        const Outcome outcome = run(words);
        SCOPED_TRACE(printable(words.back()));
        if (words.back().starts_with("-h")) {
            continue;
        }
        ASSERT_TRUE(Json::accept(outcome.out)) << outcome.out;
        ASSERT_THAT(outcome.status, testing::AnyOf(0, 2, 3)) << outcome.out;
    }
}

TEST_F(CommandLine, OutputThatCannotBeWrittenIsAFailure) {
    std::ostream nowhere(nullptr);
    std::ostringstream err;
    EXPECT_EQ(ibtrsctl::run({"save", "--json", "--sysfs-root", tree.root()}, {nowhere, err}), 1);
    EXPECT_THAT(err.str(), HasSubstr("standard output cannot be written"));
}

TEST_F(CommandLine, AnotherRootNeverReachesTheRunningKernel) {
    const auto status_of = [&](Strings words) {
        std::ostringstream out;
        words.insert(words.end(), {"--sysfs-root", tree.root()});
        return static_cast<Failure>(ibtrsctl::run(words, {out, out}));
    };
    EXPECT_EQ(status_of({"map", "store", "vol0", "--path", "192.0.2.1"}), Failure::no_module);
    EXPECT_EQ(status_of({"events"}), Failure::unsupported);
    EXPECT_THAT(error_of([&] { System::at(tree.root() + "/missing"); }), HasSubstr("not_found"));
}

TEST(ExitStatuses, AreDistinct) {
    std::set<Failure> statuses;
    std::set<std::string_view> codes;
    for (const FailureInfo &status : failures()) {
        EXPECT_TRUE(statuses.insert(status.failure).second && codes.insert(status.code).second);
    }
    EXPECT_EQ(statuses.size(), static_cast<std::size_t>(Failure::unhealthy));
}

} // namespace
} // namespace ibtrs::tests
