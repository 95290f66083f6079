// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/config.h"
#include "ibtrs/text.h"
#include "random.h"

namespace ibtrs::tests {
namespace {

const std::string plain_config = R"({
  "version": 1,
  "exports": [{"name": "vol0", "device": "/dev/vda", "allow": ["192.0.2.7/32"], "shared": true}],
  "sessions": [{
    "name": "store",
    "paths": ["ip:192.0.2.7"],
    "mp_policy": "round-robin",
    "tos": 32,
    "devices": [{"export": "vol0", "access": "ro"}]
  }]
}
)";

Config parsed(const std::string &text) {
    return parse_config(text, "file", resolve_known_host);
}

std::string complaint(const std::string &text) {
    return error_of([&] { parsed(text); });
}

std::string replaced(std::string text, const std::string &old, const std::string &with) {
    EXPECT_THAT(text, HasSubstr(old));
    for (auto at = text.find(old); at != std::string::npos; at = text.find(old, at + with.size())) {
        text.replace(at, old.size(), with);
    }
    return text;
}

std::string as_utf16(const std::string &ascii, bool little_endian) {
    std::string bytes = little_endian ? "\xff\xfe" : "\xfe\xff";
    for (const char letter : ascii) {
        bytes += little_endian ? std::string{letter, '\0'} : std::string{'\0', letter};
    }
    return bytes;
}

TEST(ConfigFile, FillsInTheModulesDefaults) {
    const SessionConfig session = parsed(plain_config).sessions.value().at(0);
    EXPECT_EQ(session.port, 1234);
    EXPECT_EQ(session.settings.at("tos"), "32");
    EXPECT_EQ(session.settings.at("heartbeat_ms"), "200");
    EXPECT_FALSE(session.settings.contains("user_queue_depth"));
    EXPECT_THAT(session.devices, ElementsAre(DeviceConfig{"vol0", "ro", 600}));
    EXPECT_EQ(parsed(R"({"version": 1, "exports": null})"), Config{});
}

TEST(ConfigFile, MeansTheSameHoweverPeopleSaveIt) {
    const auto with = [](const char *old, const char *text) {
        return replaced(plain_config, old, text);
    };
    for (const std::string &variant :
         {"\xef\xbb\xbf" + plain_config,
          as_utf16(plain_config, true),
          as_utf16(plain_config, false),
          as_utf16(plain_config, true) + "\n",
          as_utf16(plain_config + "#", true) + "\x3d\xd8\x11\xde\x3d\xd8",
          with("\n", "\r\n"),
          with("\n", " // \"gr\xfc\xdf {\r"),
          with("\n", " # it's ]\n"),
          with(": ", ":\t/* \" *\n */"),
          with("}]", ",},]"),
          with("true", "True"),
          with("true", "\"YES\""),
          with("true", "1"),
          with("\"ro\"", "\" RO \""),
          with("round-robin", "Round-Robin"),
          with("round-robin", "RR"),
          with("32,", "\"32\","),
          with("32,", "32.0,"),
          with("ip:", "IP:"),
          with("[\"ip:192.0.2.7\"]", "\"node\""),
          with("192.0.2.7/32", "node")}) {
        ASSERT_EQ(complaint(variant), "no error") << variant;
        EXPECT_EQ(parsed(variant), parsed(plain_config)) << variant;
    }
}

TEST(ConfigFile, AMistakeIsNamedByLineOrKey) {
    const std::vector<std::array<const char *, 3>> mistakes{
        {"32,", "32", "line 9 is not JSON"},
        {"\"store\",", "\"store,", "line 5 opens a string"},
        {"32,", "32, /*", "line 8 opens a comment"},
        {"32,", "32, \"tos\": 1,", "line 8 repeats the key \"tos\""},
        {"32,", "256,", "sessions[0].tos cannot be \"256\""},
        {"32,", "1.5,", "sessions[0].tos cannot be \"1.5\""},
        {"\"tos\"", "\"tso\"", "sessions[0] has the unknown key \"tso\""},
        {"\"tos\": 32", "\"heartbeat_ms\": 600", "sessions[0] cannot have path_timeout_ms 1000"},
        {"\"ro\"", "\"wo\"", "sessions[0].devices[0].access cannot be"},
        {"\"ro\"}", "\"ro\"}, {\"export\": \"vol0\"}", "sessions[0].devices[1] repeats \"vol0\""},
        {"ip:192.0.2.7", "nobody", "sessions[0].paths[0] is wrong: host nobody"},
        {"\"store\"", "7", "sessions[0].name is not a string"},
        {"\"allow\": [\"192.0.2.7/32\"], ", "", "exports[0] lacks the key \"allow\""},
        {"true}", R"(true}, {"name": "b", "device": "/dev/vda", "allow": "any"})",
         "exports[1] is a second writable export of /dev/vda"},
        {"/dev/vda", "/dev/vda allow=any", "exports[0].device cannot be"},
        {"\"version\": 1", "\"version\": 3", "version cannot be \"3\""},
        {"\"version\": 1,", "", "the top level lacks the key \"version\""}};
    for (const auto &[old, with, message] : mistakes) {
        EXPECT_THAT(complaint(replaced(plain_config, old, with)),
                    HasSubstr(std::string("bad_config: file: ") + message));
    }
    EXPECT_THAT(complaint(" // nothing\n"), HasSubstr("file is empty"));
    EXPECT_THAT(complaint(plain_config + '\0' + "more"), HasSubstr("line 12 holds a NUL"));
}

TEST(ConfigFile, HasLimitsOfSizeAndNesting) {
    EXPECT_THAT(complaint(std::string(max_config_bytes + 1, ' ')), HasSubstr("larger than 16 MiB"));
    EXPECT_THAT(complaint(std::string(100'000, '[')), HasSubstr("nests deeper than 8 levels"));
}

TEST(ConfigFile, AnyConfigurationSurvivesSavingAndParsing) {
    Random random;
    for (int round = 0; round < 100; ++round) {
        const Config config = random.config();
        ASSERT_EQ(parsed(format_config(config)), config) << format_config(config);
    }
}

TEST(ConfigFile, DamageIsRefusedInPrintableWordsOrUnderstoodConsistently) {
    Random random;
    for (int round = 0; round < 1500; ++round) {
        const std::string text = random.damaged(plain_config);
        SCOPED_TRACE(printable(text));
        if (const std::string error = complaint(text); error == "no error") {
            ASSERT_EQ(parsed(format_config(parsed(text))), parsed(text));
        } else {
            ASSERT_THAT(error, testing::MatchesRegex("bad_config: file[ -~]+"));
        }
    }
}

} // namespace
} // namespace ibtrs::tests
