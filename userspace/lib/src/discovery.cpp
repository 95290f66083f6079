// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/control.h"
#include "ibtrs/descriptor.h"
#include "ibtrs/files.h"
#include "ibtrs/reader.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "refusals.h"
#include "settings.h"
#include "spare_path.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>

namespace ibtrs {
namespace {

constexpr std::size_t most_discovered_bytes = std::size_t{2} << 20;

Discovery parse_discovered(std::string_view text) {
    Discovery found;
    for (const std::string_view line : split(text, "\n")) {
        const auto words = split(line);
        if (words.size() == 2 && words[0] == "address") {
            found.addresses.emplace_back(words[1]);
        } else if (words.size() >= 6 && words[0] == "export") {
            found.exports.push_back({std::string(words[1]),
                                     parse_number<std::int64_t>(words[2]).value_or(0),
                                     std::string(words[3]), words[4] == "1", words[5] == "1"});
            // A host's name may have blanks.
            if (words.size() > 6) {
                found.exports.back().holder = std::string(words[6].data(), line.end());
            }
        }
    }
    return found;
}

/// A second family would only give a second path over each link.
std::vector<PathSpec> untried_paths(const ClientSession &session, const Discovery &found,
                                    bool tcp) {
    std::vector<Address> used;
    for (const ClientPath &path : session.paths) {
        used.push_back(parse_path(path.spec).destination);
    }
    const bool ipv6 = !used.empty() && used.front().family == Address::Family::ipv6;
    std::vector<PathSpec> paths;
    for (const std::string &text : found.addresses) {
        auto address = parse_address(text);
        if (address) {
            address->tcp = tcp;
        }
        if (address && (address->family == Address::Family::ipv6) == ipv6 &&
            std::ranges::count(used, *address) == 0) {
            used.push_back(*address);
            paths.push_back({std::nullopt, *address});
        }
    }
    return paths;
}

/// Those of the session that were added as one of `tried`, and do not work.
std::vector<ClientPath> not_connected(const System &system, const std::string &session,
                                      const std::vector<PathSpec> &tried) {
    auto paths = Reader(system.root).client_session(session).paths;
    std::erase_if(paths, [&](const ClientPath &path) {
        return path.connected() || std::ranges::count(tried, parse_path(path.spec)) == 0;
    });
    return paths;
}

} // namespace

Discovery Control::discover(const DiscoverSpec &spec) const {
    std::string options;
    for (const PathSpec &path : spec.paths) {
        options += " path=" + path.text();
    }
    for (const auto &[file, value] :
         {std::pair{"port", spec.port}, {"tcp_port", spec.tcp_port}, {"tos", spec.tos}}) {
        options += value ? checked_option(Place::client_session, file, std::to_string(*value)) : "";
    }
    options += security_options(spec.server_key, spec.protect);
    require_module("ibnbd_client", "");
    if (spec.server_key) {
        require_host_key("the discovery");
    }
    // The kernel keeps one result, so callers take turns.
    const std::string result = system_.root + "/kernel/ibnbd_client/discovered";
    const Descriptor turn(::open(result.c_str(), O_RDONLY | O_CLOEXEC));
    if (!turn && errno == ENOENT) {
        throw modules_too_old("the discovery", "discover");
    }
    if (!turn || ::flock(turn.get(), LOCK_EX) != 0) {
        throw system_error(result, "read", errno);
    }
    if (const Refusal refusal = write("/kernel/ibnbd_client/discover", options)) {
        throw explain_discover(system_, spec, refusal);
    }
    return parse_discovered(read_file(result, most_discovered_bytes));
}

std::vector<std::string> Control::add_working_paths(const Device &device,
                                                    const Discovery &found) const {
    Reader reader(system_.root);
    const std::string &session = device.session;
    const auto adapters = Folder::open(system_.root + "/class/infiniband");
    const auto exported =
        std::ranges::find(found.exports, device.export_name, &DiscoveredExport::name);
    std::vector<PathSpec> untried;
    if (adapters && !adapters->subfolders().empty()) {
        untried = untried_paths(reader.client_session(session), found, false);
    }
    if (exported != found.exports.end() && exported->tcp) {
        std::ranges::copy(untried_paths(reader.client_session(session), found, true),
                          std::back_inserter(untried));
    }
    std::vector<std::string> left_out;
    while (!untried.empty() && reader.client_session(session).paths.size() < max_paths) {
        const std::size_t room = max_paths - reader.client_session(session).paths.size();
        const auto end = untried.begin() + std::ssize(untried) -
                         static_cast<std::ptrdiff_t>(std::max(untried.size(), room) - room);
        const std::vector<PathSpec> tried(untried.begin(), end);
        untried.erase(untried.begin(), end);
        for (const PathSpec &path : tried) {
            add_path(session, path);
        }
        wait_for_paths([&] {
            return std::ranges::all_of(not_connected(system_, session, tried),
                                       [](auto &path) { return path.last_failure.has_value(); });
        });
        for (const ClientPath &path : not_connected(system_, session, tried)) {
            remove_path(path, Force::yes);
            left_out.push_back(
                fmt::format("{}: {}", path.spec, path.last_failure.value_or("it did not connect")));
        }
    }
    for (const PathSpec &path : untried) {
        left_out.push_back(fmt::format("{}: the session has {} paths", path.text(), max_paths));
    }
    return left_out;
}

} // namespace ibtrs
