// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/config.h"
#include "ibtrsctl/export_options.h"
#include "ibtrsctl/selection.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

std::vector<std::string> given_networks(Context &context, const std::string &option) {
    return allow_list_of(context, context.arguments.all(option));
}

std::vector<std::string> edited_allow_list(Context &context, const Export &exported) {
    const Arguments &given = context.arguments;
    auto allow = given.has("--allow") ? given_networks(context, "--allow")
                                      : parse_allow_list(exported.allow);
    if (given.has("--allow-add")) {
        std::ranges::move(given_networks(context, "--allow-add"), std::back_inserter(allow));
    }
    for (const std::string &entry :
         given.has("--allow-remove")
             ? parse_allow_list(given.all("--allow-remove"), context.system.resolve)
             : std::vector<std::string>{}) {
        if (std::erase(allow, entry) == 0) {
            throw Error(Failure::not_found, "export " + exported.name, "does not list " + entry,
                        fmt::format("It lists {}.", fmt::join(exported.allow, ", ")));
        }
    }
    return parse_allow_list(allow);
}

/// Taking the last key away leaves a list that allows nobody, and not an export that is open.
AllowedKeys edited_keys(const Arguments &given, const Export &exported) {
    const auto keys_of = [&](const std::string &option) {
        return parse_key_list(given.all(option), option);
    };
    AllowedKeys keys = given.has("--allow-key") ? keys_of("--allow-key") : exported.allow_keys;
    for (const std::string &key : keys_of("--allow-key-add").value_or(std::vector<std::string>{})) {
        (keys ? *keys : keys.emplace()).push_back(key);
    }
    for (const std::string &key :
         keys_of("--allow-key-remove").value_or(std::vector<std::string>{})) {
        if (!keys || std::erase(*keys, key) == 0) {
            throw Error(Failure::not_found, "export " + exported.name, "does not list key " + key,
                        "See those that it does: ibtrsctl export list " + exported.name);
        }
    }
    return parse_key_list({key_list_text(keys)}, "export " + exported.name);
}

Text cut_off_line(const CutOff &cut, bool dry_run) {
    const std::string who =
        fmt::format("{} ({})", cut.peer_hostname.value_or("a client"), cut.session);
    const std::string addresses = fmt::to_string(fmt::join(cut.addresses, ", "));
    if (cut.addresses.empty()) {
        return fmt::format("{} has no path now, and {} cut off unless its addresses are listed.",
                           who, dry_run ? "would be" : "is");
    }
    if (cut.loses_export) {
        return fmt::format("{} {}, at {}. Its I/O waits until it is allowed again.",
                           dry_run ? "Would cut off" : "Cut off", who, addresses);
    }
    return fmt::format("{} the paths from {} from {}, for all of that session's disks.",
                       dry_run ? "Would take" : "Took", addresses, who);
}

std::vector<CutOffReport> cut_off_by_change(Context &context, const Export &exported,
                                            const ExportSpec &wanted) {
    const auto sessions = context.reader.server_sessions();
    std::vector<CutOffReport> all;
    for (CutOff &cut : distrusted_by(wanted.allow_keys, wanted.min_protect, exported, sessions)) {
        all.push_back({std::move(cut)});
    }
    auto by_address = cut_off_by(wanted.allow, exported, sessions);
    if (!wanted.tcp) {
        std::ranges::move(cut_off_without_tcp(exported, sessions), std::back_inserter(by_address));
    }
    for (CutOff &cut : by_address) {
        if (std::ranges::count(all, cut.session, &CutOff::session) == 0) {
            all.push_back({std::move(cut)});
        }
    }
    return all;
}

/// Keys come before the addresses change and go after, so that it is never open meanwhile.
void change_access(Context &context, const ExportSpec &current, const ExportSpec &wanted) {
    if (wanted.allow_keys && wanted.allow_keys != current.allow_keys) {
        if (!current.allow_keys) {
            ensure_host_key(context);
        }
        context.control.set_allowed_keys(wanted.name, wanted.allow_keys);
    }
    if (context.arguments.has("--allow") || wanted.allow != current.allow) {
        context.control.set_allow_list(wanted.name, wanted.allow);
    }
    if (!wanted.allow_keys && current.allow_keys) {
        context.control.set_allowed_keys(wanted.name, std::nullopt);
    }
    if (wanted.tcp != current.tcp) {
        context.control.set_export_tcp(wanted.name, wanted.tcp);
    }
}

bool switched(const Arguments &given, const std::string &name, bool present) {
    if (given.has("--" + name) && given.has("--no-" + name)) {
        throw Error(Failure::invalid, "the command line",
                    fmt::format("has both --{0} and --no-{0}", name), "Give one.");
    }
    return (present || given.has("--" + name)) && !given.has("--no-" + name);
}

/// Who may use it is narrowed before what they may do is widened.
void change(Context &context, const ExportSpec &current, const ExportSpec &wanted) {
    Settings settings = context.arguments.optional_settings(Place::block_export);
    Settings later;
    if (context.arguments.value_of(Place::block_export, "access") == "rw") {
        later.insert(settings.extract("access"));
    }
    context.control.set_export(wanted.name, settings);
    change_access(context, current, wanted);
    if (wanted.shared != current.shared) {
        context.control.set_export_shared(wanted.name, wanted.shared);
    }
    context.control.set_export(wanted.name, later);
}

ExportList edit(Context &context) {
    const Arguments &given = context.arguments;
    Export exported = context.reader.export_named(given.at("NAME"));
    ExportSpec wanted = spec_of(exported);
    wanted.allow = edited_allow_list(context, exported);
    wanted.allow_keys = edited_keys(given, exported);
    wanted.min_protect =
        given.value_of(Place::block_export, "min_protect").value_or(wanted.min_protect);
    wanted.tcp = switched(given, "tcp", wanted.tcp);
    wanted.shared = switched(given, "shared", wanted.shared);

    auto cut_off = cut_off_by_change(context, exported, wanted);
    if (given.has("--dry-run")) {
        exported.allow = wanted.allow;
        exported.allow_keys = wanted.allow_keys;
        exported.tcp = wanted.tcp;
        exported.shared = wanted.shared;
    } else {
        change(context, spec_of(exported), wanted);
        exported = context.reader.export_named(exported.name);
    }
    return {{exported}, std::move(cut_off)};
}

void run_export_set(Context &context) {
    static constexpr std::array edits{"--allow",     "--allow-add",     "--allow-remove",
                                      "--allow-key", "--allow-key-add", "--allow-key-remove",
                                      "--tcp",       "--no-tcp",        "--shared",
                                      "--no-shared"};
    const Arguments &given = context.arguments;
    if (given.optional_settings(Place::block_export).empty() &&
        std::ranges::none_of(edits, [&](const char *name) { return given.has(name); })) {
        throw Error(Failure::invalid, "the command line", "changes nothing: --allow is missing",
                    "Give it, or another option of: ibtrsctl export set --help");
    }
    const bool dry_run = given.has("--dry-run");
    ExportList report;
    if (dry_run) {
        report = edit(context);
    } else {
        Volumes(context.system).change_export(given.at("NAME"), [&] { report = edit(context); });
    }
    const Export &exported = report.exports.front();
    context.show(report, [&](const ExportList &list) {
        Lines lines;
        if (dry_run) {
            lines.emplace_back(
                fmt::format("{} would allow {}.", exported.name, fmt::join(exported.allow, ", ")));
        }
        for (const ExportUser &user : exported.sessions) {
            if (user.access == "rw" && given.value_of(Place::block_export, "access") == "ro") {
                lines.emplace_back(
                    fmt::format("The disk of {} ({}) {} read-only, and its writes fail.",
                                user.peer_hostname.value_or("a client"), user.session,
                                dry_run ? "would be" : "is now"));
            }
        }
        for (const CutOff &cut : list.cut_off) {
            lines.push_back(cut_off_line(cut, dry_run));
        }
        return lines;
    });
}

} // namespace

Command export_set_command() {
    std::vector<Parameter> parameters{
        required(export_parameter()),
        allow_option(),
        networks_option("--allow-add", "Entries to add to the list."),
        networks_option("--allow-remove", "Entries to take from it."),
        allow_key_option(),
        keys_option("--allow-key-add", "Keys to add to the list."),
        keys_option("--allow-key-remove", "Keys to revoke. Without its last, it allows nobody."),
        shared_option(),
        flag("--no-shared", "Stop that. The one writer that is left then holds the export."),
        tcp_option(),
        flag("--no-tcp", "Stop offering it over TCP.")};
    for (const Attribute *setting : settings_of(Place::block_export)) {
        parameters.push_back(option_for(*setting));
    }
    parameters.push_back(flag("--dry-run", "Only say whom it would cut off."));
    return {.name = "export set",
            .summary = "Change who may use an export, or its settings.",
            .description =
                "--allow and --allow-key replace a whole list, and --allow-key none stops "
                "asking for keys. A change takes effect at once, and the "
                "command names whoever it cuts off. Their I/O waits, and carries on if "
                "they are allowed again before anybody else has written. --access ro turns "
                "the writers' disks read-only. A volume keeps the change without a save.",
            .parameters = parameters,
            .example = "vol0 --max-iops 5000 --max-bandwidth 200M",
            .kind = "export_list",
            .run = run_export_set};
}

} // namespace ibtrsctl
