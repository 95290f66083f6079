// SPDX-License-Identifier: GPL-2.0
#include "random.h"

#include "ibtrs/attributes.h"

#include <fmt/format.h>

namespace ibtrs::tests {

std::string Random::bytes(std::size_t most) {
    std::string text(below(most + 1), '\0');
    for (char &byte : text) {
        byte = static_cast<char>(below(256));
    }
    return text;
}

std::string Random::damaged(std::string text) {
    constexpr std::string_view telling = "{}[]\",:/*#\\-.@% \n\r09e<";
    for (std::size_t edits = 1 + below(3); edits > 0; --edits) {
        const std::size_t at = below(text.size() + 1);
        switch (below(5)) {
        case 0:
            text.replace(at, 1, bytes(2));
            break;
        case 1:
            text.insert(at, 1, telling[below(telling.size())]);
            break;
        case 2:
            text.erase(at, 1 + below(8));
            break;
        case 3:
            text.insert(at, text.substr(below(text.size() + 1), below(24)));
            break;
        default:
            text.resize(chance() ? at : text.size());
        }
    }
    return text;
}

Address Random::address(Address::Family family) {
    Address address;
    address.family = family;
    for (std::size_t index = 0; index < address.size(); ++index) {
        // Runs of zeros are where IPv6's notation gets interesting.
        address.bytes.at(index) = static_cast<std::uint8_t>(chance() ? 0 : below(256));
    }
    return address;
}

ExportSpec Random::export_spec(int number) {
    const auto seldom = [this] { return below(6) == 0; };
    return {.name = fmt::format("vol{}", number),
            .device = fmt::format("/dev/disk{}{}", number, seldom() ? "p1" : ""),
            .allow = parse_allow_list(
                {chance() ? "any" : fmt::format("192.0.2.{},2001:db8::/32", below(3))}),
            .access = seldom() ? "ro" : "rw",
            .shared = seldom(),
            .rtrs = seldom(),
            .wwid = seldom() ? std::optional<std::string>("id\"\\#/*") : std::nullopt,
            .takeover = seldom() ? "never" : "lease",
            .stall_timeout_s = seldom() ? between(1, 99) : 30};
}

SessionConfig Random::session(int number) {
    SessionConfig session{
        fmt::format("s{}", number), {}, below(6) == 0 ? 99 : 1234, "native", {}, {}};
    for (int host = 1; host <= 4; ++host) {
        if (chance() || (host == 4 && session.paths.empty())) {
            session.paths.push_back(
                parse_path(fmt::format("{}192.0.2.{}", chance() ? "192.0.2.9," : "", host)));
        }
        if (chance() || (host == 4 && session.devices.empty())) {
            session.devices.push_back({fmt::format("disk{}", host), below(6) == 0 ? "ro" : "rw",
                                       chance() ? 600 : between(-1, 3),
                                       below(4) == 0 ? between(1, 99) : 30,
                                       below(4) == 0 ? between(1, 99) : 0});
        }
    }
    const std::int64_t heartbeat = between(25, 60'000);
    session.settings = {{"mp_policy", chance() ? "round-robin" : "min-latency"},
                        {"max_reconnect_attempts", std::to_string(between(-1, 1))},
                        {"reconnect_delay_ms", std::to_string(between(100, 600'000))},
                        {"heartbeat_ms", std::to_string(heartbeat)},
                        {"path_timeout_ms", std::to_string(heartbeat * between(2, 3))},
                        {"tos", std::to_string(below(256))}};
    session.poll_queues = below(4) == 0 ? 2 : 0;
    if (chance()) {
        session.settings["user_queue_depth"] = std::to_string(between(1, 127));
    }
    return session;
}

Config Random::config() {
    Config config{1234, std::vector<ExportSpec>{}, std::vector<SessionConfig>{}};
    for (int number = 0; number < 3; ++number) {
        if (below(4) != 0) {
            config.exports->push_back(export_spec(number));
        }
        if (below(4) != 0) {
            config.sessions->push_back(session(number));
        }
    }
    return config;
}

RdsConfig Random::rds_config() {
    std::vector<RdsPeerConfig> peers;
    for (const auto &[local, remote] : {std::pair{"192.0.2.2", "192.0.2.1"},
                                        {"192.0.2.2", "192.0.2.3"},
                                        {"2001:db8::2", "2001:db8::1"}}) {
        RdsPeerConfig peer{parse_rds_pair(local, remote), {}};
        // Often as many as a pair can have, so that a change must make room.
        const std::size_t count = chance() ? max_further_paths : below(3);
        for (std::size_t host = 1; host <= count; ++host) {
            peer.paths.push_back(
                parse_path(fmt::format("{}198.51.100.{}", chance() ? "198.51.100.99," : "", host)));
        }
        if (count > 0) {
            peers.push_back(peer);
        }
    }
    return {{1236, export_spec(0).allow}, peers};
}

} // namespace ibtrs::tests
