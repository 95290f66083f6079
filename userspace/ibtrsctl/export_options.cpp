// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/export_options.h"

#include "ibtrsctl/selection.h"

#include <fmt/format.h>

namespace ibtrsctl {
namespace {

AllowedKeys given_keys(const Arguments &given) {
    return given.has("--allow-key") ? parse_key_list(given.all("--allow-key"), "--allow-key")
                                    : std::nullopt;
}

} // namespace

Parameter export_parameter() {
    return positional("NAME", "The name that clients ask for.", Offer::exports);
}

Parameter networks_option(const char *name, const char *help) {
    return repeated(option(name, "LIST", help, Offer::hosts));
}

Parameter keys_option(const char *name, const char *help) {
    return repeated(option(name, "KEY", help));
}

Parameter allow_option() {
    return networks_option(
        "--allow", "Who may use it: networks, addresses and host names joined by commas, or any.");
}

Parameter allow_key_option() {
    return keys_option("--allow-key", "The public keys that may use it, from an address that may.");
}

Parameter shared_option() {
    return flag("--shared", "Let several sessions write at once.");
}

Parameter tcp_option() {
    return flag("--tcp", "Offer it over TCP too, to the same addresses and keys.");
}

std::vector<Parameter> with_rules(std::vector<Parameter> first,
                                  const std::vector<Parameter> &last) {
    first.insert(first.end(), {allow_option(), allow_key_option(), shared_option(),
                               flag("--rtrs", "Admit mainline RNBD clients too."), tcp_option()});
    for (const Attribute *setting : settings_of(Place::block_export)) {
        first.push_back(option_for(*setting));
    }
    first.insert(first.end(), last.begin(), last.end());
    return first;
}

void require_allowed(const Arguments &given, std::string_view command) {
    if (!given.has("--allow") && !given_keys(given)) {
        throw Error(Failure::invalid, "the command line", "is wrong: --allow is required",
                    fmt::format("Give it or --allow-key, as in: ibtrsctl {} --help", command));
    }
}

Volumes::Rules given_rules(Context &context) {
    const Arguments &given = context.arguments;
    const Settings settings = given.optional_settings(Place::block_export);
    const AllowedKeys keys = given_keys(given);
    const auto allow = given.has("--allow") ? allow_list_of(context, given.all("--allow"))
                                            : std::vector<std::string>{};
    if (keys || given.value_of(Place::block_export, "min_protect") == "encrypt") {
        ensure_host_key(context);
    }
    return [=](ExportSpec &spec) {
        const auto setting = [&](const char *file, const auto &present) {
            return settings.contains(file) ? settings.at(file) : fmt::to_string(present);
        };
        spec.allow = given.has("--allow") ? allow : spec.allow;
        spec.allow_keys = given.has("--allow-key") ? keys : spec.allow_keys;
        spec.shared = spec.shared || given.has("--shared");
        spec.rtrs = spec.rtrs || given.has("--rtrs");
        spec.tcp = spec.tcp || given.has("--tcp");
        spec.access = setting("access", spec.access);
        spec.takeover = setting("takeover", spec.takeover);
        spec.min_protect = setting("min_protect", spec.min_protect);
        spec.stall_timeout_s = std::stoll(setting("stall_timeout_s", spec.stall_timeout_s));
        spec.max_iops = std::stoll(setting("max_iops", spec.max_iops));
        spec.max_bandwidth = std::stoll(setting("max_bandwidth", spec.max_bandwidth));
    };
}

} // namespace ibtrsctl
