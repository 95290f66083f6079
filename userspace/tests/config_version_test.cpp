// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/config.h"

namespace ibtrs::tests {
namespace {

/// As release 0.1.0 saves it.
const std::string first_version_file = R"({
  "version": 1,
  "listen_port": 1234,
  "exports": [
    {
      "name": "takeover",
      "device": "/dev/vda",
      "allow": [
        "any"
      ],
      "access": "rw",
      "shared": false,
      "rtrs": false,
      "wwid": "disk_id"
    }
  ],
  "sessions": [
    {
      "name": "s",
      "paths": [
        "ip:192.0.2.1"
      ],
      "port": 1234,
      "protocol": "native",
      "poll_queues": 0,
      "mp_policy": "min-latency",
      "max_reconnect_attempts": -1,
      "reconnect_delay_ms": 2000,
      "heartbeat_ms": 200,
      "path_timeout_ms": 1000,
      "tos": 0,
      "devices": [
        {
          "export": "vol0",
          "access": "rw",
          "no_path_timeout_s": 600
        }
      ]
    }
  ]
}
)";

TEST(ConfigVersion, TheFirstComesBackByteForByte) {
    EXPECT_EQ(format_config(parse_config(first_version_file, "file")), first_version_file);
}

TEST(ConfigVersion, TheSecondIsWrittenOnlyForAKeyThatNeedsIt) {
    for (const auto &[key, value, version] : std::vector<std::tuple<std::string, Json, int>>{
             {"/exports/0/disk_id", "LVM-a", 2},
             {"/exports/0/takeover", "never", 2},
             {"/exports/0/stall_timeout_s", 5, 2},
             {"/sessions/0/devices/0/stall_timeout_s", 5, 2},
             {"/sessions/0/devices/0/io_timeout_s", 5, 2},
             {"/exports/0/takeover", "lease", 1},
             {"/sessions/0/devices/0/io_timeout_s", 0, 1}}) {
        Json file = Json::parse(first_version_file);
        file["version"] = 2;
        file[Json::json_pointer(key)] = value;
        EXPECT_EQ(Json::parse(format_config(parse_config(file.dump(), "file"))),
                  version == 2 ? file : Json::parse(first_version_file))
            << key;
    }
}

TEST(ConfigVersion, TheSecondsValuesAreChecked) {
    for (const auto &[key, value] : std::vector<std::pair<std::string, Json>>{
             {"disk_id", "a shared=1"}, {"takeover", "maybe"}, {"stall_timeout_s", 0}}) {
        Json file = Json::parse(first_version_file);
        file["exports"][0][key] = value;
        EXPECT_THAT(error_of([&] { parse_config(file.dump(), "file"); }),
                    HasSubstr("exports[0]." + key + " cannot be"));
    }
}

} // namespace
} // namespace ibtrs::tests
