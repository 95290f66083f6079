// SPDX-License-Identifier: GPL-2.0
#include "storage_class.h"

#include "ibtrs/text.h"

#include <fmt/format.h>

#include <numeric>

namespace ibtrs::csi {
namespace {

constexpr int most_copies = 3;

Refusal wrong(const std::string &key, const std::string &value, std::string_view allowed) {
    return {Code::INVALID_ARGUMENT,
            fmt::format("the parameter {} cannot be {}. Give {}.", key, in_quotes(value), allowed)};
}

std::string choice(const std::string &key, const std::string &value,
                   std::initializer_list<std::string_view> choices) {
    std::string chosen = lower_case(trim(value));
    if (std::ranges::count(choices, chosen) == 0) {
        throw wrong(key, value, fmt::format("one of {}", fmt::join(choices, ", ")));
    }
    return chosen;
}

std::int64_t number(const std::string &key, const std::string &value,
                    std::optional<std::int64_t> parsed, std::int64_t least, std::int64_t most) {
    if (!parsed || *parsed < least || *parsed > most) {
        throw wrong(key, value, fmt::format("a number from {} to {}", least, most));
    }
    return *parsed;
}

/// Kubernetes writes MiB as Mi.
std::optional<std::int64_t> parse_quantity(std::string_view text) {
    return parse_bytes(fmt::format("{}{}", text, text.ends_with('i') ? "B" : ""));
}

void refuse_unknown(const std::string &key) {
    if (!key.starts_with("csi.storage.k8s.io/")) {
        throw Refusal(Code::INVALID_ARGUMENT, "there is no parameter " + in_quotes(key));
    }
}

/// One for each host, the roomiest first. Thin volumes take their space late, so what has been
/// promised counts too.
Servers candidates(const StorageClass &wanted, const Survey &survey, const std::string &first) {
    Servers servers = survey.answering();
    std::ranges::stable_sort(servers, std::greater{}, [&](const std::string &server) {
        const pb::View &view = survey.views.at(server);
        return std::pair(server == first, std::min(view.free_bytes(), view.unpromised_bytes()));
    });
    std::set<std::string> hosts;
    std::erase_if(servers, [&](const std::string &server) {
        const pb::View &view = survey.views.at(server);
        return !wanted.admits(server, view) || !view.trouble().empty() ||
               !hosts.insert(view.contact().key()).second;
    });
    return servers;
}

} // namespace

StorageClass StorageClass::parse(const Parameters &parameters) {
    StorageClass wanted;
    pb::Settings &settings = wanted.settings;
    settings.set_copies(1);
    settings.set_paths("all");
    settings.set_protect("encrypt");
    for (const auto &parameter : parameters) {
        const std::string &key = parameter.first;
        const std::string &value = parameter.second;
        const auto whole_number = parse_number<std::int64_t>(trim(value));
        if (key == "servers") {
            const auto names = split(value, ", \n");
            wanted.servers = {names.begin(), names.end()};
            if (names.empty() || !std::ranges::all_of(names, is_server_name)) {
                throw wrong(key, value, "the controller's names for them, with commas between");
            }
        } else if (key == "pool") {
            wanted.pool = trim(value);
        } else if (key == "copies") {
            settings.set_copies(static_cast<int>(number(key, value, whole_number, 1, most_copies)));
        } else if (key == "paths") {
            settings.set_paths(choice(key, value, {"all", "rdma", "tcp"}));
        } else if (key == "protect") {
            settings.set_protect(choice(key, value, {"encrypt", "checksum", "none"}));
        } else if (key == "maxIops") {
            settings.set_max_iops(number(key, value, whole_number, 1, 10'000'000));
        } else if (key == "maxBandwidth") {
            settings.set_max_bandwidth(
                number(key, value, parse_quantity(trim(value)), 1 << 20, std::int64_t{1} << 40));
        } else {
            refuse_unknown(key);
        }
    }
    return wanted;
}

void refuse_parameters(const Parameters &parameters) {
    for (const auto &parameter : parameters) {
        refuse_unknown(parameter.first);
    }
}

pb::Contact contact_for(const pb::Settings &settings, pb::Contact contact) {
    auto &paths = *contact.mutable_paths();
    const auto is_unwanted = [&](const std::string &path) {
        return settings.paths() == (path.starts_with("tcp:") ? "rdma" : "tcp");
    };
    paths.erase(std::remove_if(paths.begin(), paths.end(), is_unwanted), paths.end());
    return contact;
}

bool StorageClass::admits(const std::string &server, const pb::View &view) const {
    return (servers.empty() || std::ranges::count(servers, server) > 0) &&
           (pool.empty() || pool == view.pool()) &&
           !contact_for(settings, view.contact()).paths().empty();
}

std::vector<pb::Member> StorageClass::place(const Survey &survey, const std::string &first) const {
    if (!first.empty() && !admits(first, survey.views.at(first))) {
        throw Refusal(Code::INVALID_ARGUMENT,
                      fmt::format("the source is on {}, which the class leaves out", first));
    }
    const Servers usable = candidates(*this, survey, first);
    const auto copies = static_cast<std::size_t>(settings.copies());
    const bool may_be_away = std::ranges::any_of(survey.silent, [&](const auto &entry) {
        return servers.empty() || std::ranges::count(servers, entry.first) > 0;
    });
    // Members are for life, so two legs do without a witness only if there can be none.
    const std::size_t count = copies == 2 && (usable.size() > 2 || may_be_away) ? 3 : copies;
    survey.require(usable.size() >= count || !may_be_away, "place the volume");
    if (usable.size() < count || (!first.empty() && usable.front() != first)) {
        std::string message =
            fmt::format("the volume needs {} of the class's servers{}, and {} can take it", count,
                        first.empty() ? "" : ", with " + first, usable.size());
        for (const auto &[server, view] : survey.views) {
            message +=
                view.trouble().empty() ? "" : fmt::format("; on {}, {}", server, view.trouble());
        }
        throw Refusal(Code::RESOURCE_EXHAUSTED, message);
    }
    std::vector<pb::Member> members(count);
    for (std::size_t at = 0; at < count; ++at) {
        members[at].set_server(usable[at]);
        members[at].set_is_witness(at >= copies);
        *members[at].mutable_contact() =
            contact_for(settings, survey.views.at(usable[at]).contact());
    }
    return members;
}

std::int64_t StorageClass::capacity(const Survey &survey) const {
    std::vector<std::int64_t> free;
    for (const std::string &server : candidates(*this, survey, "")) {
        free.push_back(survey.views.at(server).free_bytes());
    }
    std::ranges::sort(free, std::greater{});
    // A server holds one copy at most, so the others must have room for the rest.
    std::int64_t capacity = std::ssize(free) < settings.copies() ? 0 : INT64_MAX;
    for (int skipped = 0; skipped < settings.copies() && capacity > 0; ++skipped) {
        capacity = std::min(capacity, std::reduce(free.begin() + skipped, free.end()) /
                                          (settings.copies() - skipped));
    }
    return capacity;
}

} // namespace ibtrs::csi
