// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/config.h"

namespace ibtrs::tests {
namespace {

std::string session_with(const std::string &members) {
    return R"({"version": 1, "sessions": [{"name": "store", "devices": [{"export": "vol0"}], )" +
           members + "}]}";
}

TEST(Tcp, MarksBothEndsOfAPath) {
    EXPECT_EQ(parse_path("TCP:2001:DB8::1").text(), "tcp:2001:db8::1");
    EXPECT_EQ(parse_path("192.0.2.2,tcp:192.0.2.1").text(), "tcp:192.0.2.2,tcp:192.0.2.1");
    EXPECT_TRUE(parse_path("tcp:node", resolve_known_host).destination.tcp);
    EXPECT_NE(parse_path("tcp:192.0.2.1"), parse_path("192.0.2.1"));
    EXPECT_THAT(error_of([] { parse_path("tcp:"); }), HasSubstr("is not an address"));
}

TEST(Tcp, AndPrioritiesAreSavedAsVersion2) {
    const auto saved = [](const std::string &members) {
        return Json::parse(format_config(parse_config(session_with(members), "test")));
    };
    EXPECT_EQ(saved(R"("paths": ["192.0.2.1"])")["version"], 1);
    EXPECT_EQ(saved(R"("paths": ["192.0.2.1", "tcp:192.0.2.1"])")["version"], 2);
    const Json ranked =
        saved(R"("paths": ["192.0.2.1"], "priorities": [{"path": "192.0.2.1", "priority": 3}])");
    EXPECT_EQ(ranked["version"], 2);
    EXPECT_EQ(ranked["sessions"][0]["priorities"][0]["priority"], 3);
}

TEST(Tcp, APriorityIsForOneOfTheSessionsPaths) {
    const auto refusal = [](const std::string &list) {
        return error_of([&] {
            parse_config(session_with(R"("paths": ["192.0.2.1"], "priorities": )" + list), "test");
        });
    };
    EXPECT_THAT(refusal(R"([{"path": "tcp:192.0.2.1", "priority": 3}])"), HasSubstr("is none of"));
    EXPECT_THAT(refusal(R"([{"path": "192.0.2.1", "priority": 256}])"), HasSubstr("256"));
    EXPECT_THAT(refusal(R"([{"path": "192.0.2.1", "priority": 1},
                            {"path": "ip:192.0.2.1", "priority": 2}])"),
                HasSubstr("repeats"));
}

} // namespace
} // namespace ibtrs::tests
