// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/mirrors.h"

#include "ibtrs/text.h"
#include "ibtrsctl/command.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

namespace ibtrsctl {
namespace {

constexpr Seconds usual_start_timeout(30);

Lines mirror_lines(const MirrorList &list) {
    Lines lines;
    for (const Mirror &mirror : list.mirrors) {
        lines.push_back(Text(mirror.name, Tone::bold) + " is " + state_text(mirror.state) +
                        (mirror.reason ? ": " + *mirror.reason : ""));
        std::vector<Row> rows;
        if (mirror.node) {
            rows.push_back({"disk", *mirror.node, format_extent(mirror)});
        }
        for (const MirrorMember &member : mirror.members) {
            rows.push_back(
                {member.is_witness ? "witness" : "leg", member.name,
                 state_text(member.state) + (member.reason ? ": " + *member.reason : "")});
        }
        append(lines, aligned(rows), "  ");
        if (mirror.next_step) {
            append(lines, {Text(*mirror.next_step, Tone::bold)}, "  ");
        }
    }
    return lines.empty() ? Lines{"No mirror has been started on this host."} : lines;
}

MirrorList given_mirror(const Context &context) {
    return {{mirror_named(context.system, context.arguments.at("NAME"))}};
}

MirrorSpec given_spec(const Arguments &given) {
    return {given.at("NAME"), given.all("--leg"), given.find("--witness")};
}

void show_node(Context &context) {
    context.show(given_mirror(context),
                 [](const MirrorList &list) { return Lines{list.mirrors.front().node}; });
}

/// A host's name is not proof either way, so this refuses nothing.
void warn_of_shared_servers(Context &context) {
    std::map<std::string, std::string> by_host;
    const MirrorList list = given_mirror(context);
    for (const MirrorMember &member : list.mirrors.front().members) {
        const auto session =
            context.reader.find_client_session(member.name.substr(0, member.name.find('/')));
        if (!session || !session->peer_hostname) {
            continue;
        }
        if (const auto [other, is_new] = by_host.emplace(*session->peer_hostname, member.name);
            !is_new) {
            context.warn(fmt::format("{} and {} are both on a host named {}, and may fail together",
                                     other->second, member.name, other->first));
        }
    }
}

void run_mirror_create(Context &context) {
    const Arguments &given = context.arguments;
    Mirrors(context.system).create(given_spec(given), given.force(), 2 * usual_start_timeout);
    warn_of_shared_servers(context);
    show_node(context);
}

void run_mirror_start(Context &context) {
    const Arguments &given = context.arguments;
    Mirrors(context.system)
        .start(given_spec(given), given.find("--trust"),
               given.seconds("--timeout", 0).value_or(usual_start_timeout));
    show_node(context);
}

void run_mirror_stop(Context &context) {
    const std::string &name = context.arguments.at("NAME");
    if (!Mirrors(context.system).stop(name, context.arguments.force())) {
        context.warn(fmt::format("mirror {} had not been started, so nothing was stopped", name));
    }
    context.confirm(Removal{"mirror", name});
}

void run_mirror_remove(Context &context) {
    const std::string &name = context.arguments.at("NAME");
    if (!Mirrors(context.system).remove(name, context.arguments.force())) {
        context.warn(
            fmt::format("no mapped disk belongs to mirror {}, so nothing was removed", name));
    }
    context.confirm(Removal{"mirror", name});
}

void run_mirror_status(Context &context) {
    context.show(context.arguments.has("NAME") ? given_mirror(context)
                                               : MirrorList{list_mirrors(context.system)},
                 mirror_lines);
}

void run_mirror_add_leg(Context &context) {
    const Arguments &given = context.arguments;
    Mirrors(context.system)
        .add_member(given.at("NAME"), given.at("MEMBER"), given.has("--as-witness"), given.force());
    warn_of_shared_servers(context);
    context.confirm(given_mirror(context));
}

void run_mirror_remove_leg(Context &context) {
    const auto members = given_mirror(context).mirrors.front().members;
    const std::string &member = context.arguments.at("MEMBER");
    Mirrors(context.system).remove_member(context.arguments.at("NAME"), member);
    if (std::ranges::count(members, trim(member), &MirrorMember::name) == 0) {
        context.warn(fmt::format("{} was no member of the mirror", member));
    }
    context.confirm(given_mirror(context));
}

void run_mirror_grow(Context &context) {
    Mirrors(context.system).grow(context.arguments.at("NAME"), context.arguments.bytes("--size"));
    context.confirm(given_mirror(context));
}

void run_mirror_verify(Context &context) {
    const std::string &name = context.arguments.at("NAME");
    const bool repair = context.arguments.has("--repair");
    const std::int64_t bytes = Mirrors(context.system).verify(name, repair);
    if (bytes > 0 && !repair) {
        context.exit_status = static_cast<int>(Failure::unhealthy);
    }
    context.show(MirrorVerdict{name, bytes, repair && bytes > 0}, [](const MirrorVerdict &verdict) {
        if (verdict.mismatched_bytes == 0) {
            return Lines{"The legs are the same."};
        }
        return Lines{fmt::format("The legs differ in up to {}. {}",
                                 format_bytes(static_cast<double>(verdict.mismatched_bytes)),
                                 verdict.repaired ? "One leg's data has been copied over that."
                                                  : "--repair makes them the same.")};
    });
}

void run_mirror_forget(Context &context) {
    const std::string &name = context.arguments.at("EXPORT");
    Mirrors(context.system).forget(name);
    context.confirm(ExportList{{context.reader.export_named(name)}});
}

void run_mirror_serve(Context &context) {
    serve_mirrors(context.system, [&](const std::string &news) {
        context.environment.err << printable(news) + "\n" << std::flush;
    });
}

Parameter mirror_name() {
    return required(positional("NAME", "The mirror."));
}

Parameter leg_option() {
    return repeated(
        option("--leg", "MEMBER", "A disk that holds a copy, as SESSION/EXPORT.", Offer::devices));
}

Parameter witness_option() {
    return option("--witness", "MEMBER", "A disk on a third server, which only votes.",
                  Offer::devices);
}

Commands mirror_life_commands() {
    return {
        {.name = "mirror create",
         .summary = "Make an empty mirror of two or three disks, and start it.",
         .description = "Prints its file in /dev. A member that is not mapped is mapped on its "
                        "session, which must exist. The mirror is 1 MiB smaller than its smallest "
                        "leg. Save the configuration to have it back after a reboot.",
         .parameters = {mirror_name(), required(leg_option()), witness_option(),
                        flag("--force", "Erase members that hold data, or belong to a mirror.")},
         .example = "db --leg left/db --leg right/db --witness third/db",
         .kind = "mirror_list",
         .run = run_mirror_create},
        {.name = "mirror start",
         .summary = "Start a mirror that exists, on this host or from another.",
         .description = "Without --leg, it finds the members among the mapped disks. If it cannot "
                        "prove which legs are current, it says why, goes on waiting, and starts "
                        "once it can.",
         .parameters = {mirror_name(), leg_option(), witness_option(),
                        option("--timeout", "SECONDS",
                               "How long to wait for that; 30 unless given."),
                        option("--trust", "MEMBER",
                               "If it is waiting, go on with this leg as the only member. Whatever "
                               "that leg has missed is lost.",
                               Offer::devices)},
         .example = "db",
         .kind = "mirror_list",
         .run = run_mirror_start},
        {.name = "mirror stop",
         .summary = "Stop a mirror, and leave its members mapped.",
         .description = "Refuses while it is in use.",
         .parameters = {mirror_name(),
                        flag("--force", "Give up I/O that is waiting. A write among that may be "
                                        "reported as done, so end its programs first.")},
         .example = "db",
         .kind = "removal",
         .run = run_mirror_stop},
        {.name = "mirror remove",
         .summary = "Stop a mirror and dissolve it, with all of its data.",
         .description = "Its members stay mapped, as ordinary disks.",
         .parameters = {mirror_name(), flag("--force", "Even if a member is away.")},
         .example = "db",
         .kind = "removal",
         .run = run_mirror_remove},
        {.name = "mirror status",
         .summary = "Show the mirrors of this host, or one.",
         .description = "Shows each member, and the progress of a copy.",
         .parameters = {positional("NAME", "The mirror.")},
         .example = "db",
         .kind = "mirror_list",
         .run = run_mirror_status}};
}

Commands mirror_change_commands() {
    const Parameter member =
        required(positional("MEMBER", "The disk, as SESSION/EXPORT.", Offer::devices));
    return {
        {.name = "mirror add-leg",
         .summary = "Give a running mirror a further leg, or a witness.",
         .description = "It returns as the copy begins, and `wait mirror` waits for its end. Then "
                        "remove-leg completes a move to another server.",
         .parameters = {mirror_name(), member, flag("--as-witness", "It is only to vote."),
                        flag("--force", "Erase a disk that holds data, or belongs to a mirror.")},
         .example = "db fourth/db",
         .kind = "mirror_list",
         .run = run_mirror_add_leg},
        {.name = "mirror remove-leg",
         .summary = "Take a leg or the witness out of a running mirror.",
         .description = "A current leg can go only from a mirror that has three. The disk stays "
                        "mapped.",
         .parameters = {mirror_name(), member},
         .example = "db left/db",
         .kind = "mirror_list",
         .run = run_mirror_remove_leg},
        {.name = "mirror grow",
         .summary = "Let a running mirror follow legs that have grown.",
         .description = "Every leg must be current. A mirror never shrinks.",
         .parameters = {mirror_name(), option("--size", "SIZE",
                                              "Its whole new size; all that fits unless given.")},
         .example = "db",
         .kind = "mirror_list",
         .run = run_mirror_grow},
        {.name = "mirror verify",
         .summary = "Compare all of a mirror's legs.",
         .description = "It returns when that has ended, with the status unhealthy if they differ. "
                        "The mirror stays in use meanwhile.",
         .parameters = {mirror_name(), flag("--repair", "Copy one leg's data over what differs.")},
         .example = "db",
         .kind = "mirror_verdict",
         .run = run_mirror_verify},
        {.name = "mirror forget",
         .summary = "On a server, free an export whose mirror has gone on without it.",
         .description = "Until then, only that mirror may write to it.",
         .parameters = {required(positional("EXPORT", "The export.", Offer::exports))},
         .example = "db",
         .kind = "export_list",
         .run = run_mirror_forget},
        {.name = "mirror serve",
         .summary = "Look after the mirrors of this host, until it is killed.",
         .description = "ibtrs-mirrors.service runs this from the first mirror's start on. "
                        "Restarting it disturbs no I/O.",
         .parameters = {},
         .example = "",
         .kind = "error",
         .run = run_mirror_serve}};
}

} // namespace

Commands mirror_commands() {
    Commands all = mirror_life_commands();
    std::ranges::move(mirror_change_commands(), std::back_inserter(all));
    return all;
}

} // namespace ibtrsctl
