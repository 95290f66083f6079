// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/text.h"
#include "ibtrsctl/export_options.h"
#include "ibtrsctl/steps.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

namespace ibtrsctl {
namespace {

std::string size_text(std::optional<std::int64_t> bytes) {
    return bytes ? format_bytes(static_cast<double>(*bytes)) : "-";
}

Lines volume_table(const VolumeList &list) {
    std::vector<Row> rows{
        heading({"VOLUME", "POOL", "STATE", "SIZE", "USED", "SESSIONS", "ORIGIN"})};
    for (const Volume &volume : list.volumes) {
        rows.push_back(
            {volume.name, volume.pool, state_text(volume.state), size_text(volume.size_bytes),
             size_text(volume.used_bytes), std::to_string(volume.sessions),
             volume.origin ? fmt::format("{} of {}", volume.is_snapshot ? "snapshot" : "clone",
                                         *volume.origin)
                           : "-"});
    }
    Lines lines = aligned(rows, 3, 6);
    for (const Pool &pool : list.pools) {
        if (pool.data_bytes) {
            lines.push_back("pool " + pool.name + " is " + state_text(pool.state) +
                            fmt::format(": {} of {} data, {} of {} metadata",
                                        size_text(pool.data_used_bytes), size_text(pool.data_bytes),
                                        size_text(pool.metadata_used_bytes),
                                        size_text(pool.metadata_bytes)));
        }
    }
    return lines;
}

std::int64_t given_size(const Arguments &given) {
    return given.bytes("--size").value_or(0);
}

void confirm_volume(Context &context) {
    if (context.json()) {
        context.confirm(VolumeList{list_volume(context.system, context.arguments.at("NAME"))});
    }
}

void run_volume_create(Context &context) {
    const Arguments &given = context.arguments;
    require_allowed(given, "volume create");
    const std::int64_t size = given_size(given);
    Volumes(context.system)
        .create(given.at("NAME"), given.at("--pool"), size,
                [rules = given_rules(context)](ExportSpec &spec) {
                    if (spec.allow.empty()) {
                        spec.allow = {"any"}; // with the keys that were given instead
                    }
                    rules(spec);
                });
    confirm_volume(context);
}

void run_volume_list(Context &context) {
    const auto name = context.arguments.find("NAME");
    VolumeList list{name ? list_volume(context.system, *name) : list_volumes(context.system)};
    for (const std::string &warning : list.warnings) {
        context.warn(warning);
    }
    context.show(std::move(list), volume_table);
}

void run_volume_grow(Context &context) {
    Volumes(context.system).grow(context.arguments.at("NAME"), given_size(context.arguments));
    confirm_volume(context);
}

/// An origin that goes by keys may allow any address.
Volumes::Rules rules_of_copy(Context &context) {
    if (context.arguments.has("--allow-key")) {
        require_allowed(context.arguments, "volume clone");
    }
    return given_rules(context);
}

void run_volume_snapshot(Context &context) {
    const Arguments &given = context.arguments;
    Volumes(context.system).snapshot(given.at("ORIGIN"), given.at("NAME"), rules_of_copy(context));
    confirm_volume(context);
}

void run_volume_clone(Context &context) {
    const Arguments &given = context.arguments;
    Volumes(context.system).clone(given.at("ORIGIN"), given.at("NAME"), rules_of_copy(context));
    confirm_volume(context);
}

void run_volume_rollback(Context &context) {
    Volumes(context.system)
        .roll_back(context.arguments.at("NAME"), context.arguments.at("SNAPSHOT"));
    confirm_volume(context);
}

void run_volume_remove(Context &context) {
    const std::string &name = context.arguments.at("NAME");
    if (!Volumes(context.system).remove(name, context.arguments.force())) {
        context.warn(fmt::format("there is no volume {}, so nothing was removed", name));
    }
    context.confirm(Removal{"volume", name});
}

void run_volume_start(Context &context) {
    auto steps = Volumes(context.system).plan_start();
    StepLog log(context);
    if (context.arguments.has("--keep-trying")) {
        Retries retries(context.environment);
        log.carry_out_until_done(steps, retries);
    } else {
        log.carry_out(steps);
    }
    log.finish();
    if (context.exit_status == 0) {
        context.environment.ready("Started the volumes");
    }
}

Commands volume_making_commands() {
    const Parameter name = required(positional("NAME", "The new volume's name, and its export's."));
    const Parameter origin =
        required(positional("ORIGIN", "The volume or snapshot to copy.", Offer::exports));
    std::vector<Parameter> of_snapshot = with_rules({origin, name});
    std::erase_if(of_snapshot, [](const Parameter &parameter) {
        return parameter.name == "--access" || parameter.name == "--shared";
    });
    return {
        {.name = "volume create",
         .summary = "Make a thin volume, and export it.",
         .description =
             "It reads as zeroes, and takes space only as it is written. It needs --allow, "
             "--allow-key or both. Like every volume command, it lasts across reboots "
             "without a save, may be repeated, and is finished by a repeat after a crash.",
         .parameters = with_rules(
             {name, required(option("--pool", "VG/POOL", "The LVM thin pool that is to hold it.")),
              required(option("--size", "SIZE", "Like 20G. LVM rounds it up to its extents."))}),
         .example = "vm1 --pool vg0/thin --size 20G --allow 192.0.2.0/24",
         .kind = "volume_list",
         .run = run_volume_create},
        {.name = "volume snapshot",
         .summary = "Keep a volume's present contents under another name.",
         .description =
             "It holds every write that had been acknowledged. It is exported read-only, "
             "with the origin's other rules unless these options give new ones.",
         .parameters = of_snapshot,
         .example = "vm1 vm1-monday",
         .kind = "volume_list",
         .run = run_volume_snapshot},
        {.name = "volume clone",
         .summary = "Make a writable copy of a volume or a snapshot.",
         .description = "The two share their blocks until either is written. Its export has the "
                        "origin's rules unless these options give new ones, but is not shared.",
         .parameters = with_rules({origin, name}),
         .example = "vm1-monday vm2",
         .kind = "volume_list",
         .run = run_volume_clone}};
}

} // namespace

Commands volume_commands() {
    const Parameter name = positional("NAME", "The volume.", Offer::exports);
    Commands all = volume_making_commands();
    all.insert(
        all.end(),
        {{.name = "volume list",
          .summary = "List the volumes and their pools, or one.",
          .description = "USED includes blocks that a volume shares with its snapshots and clones. "
                         "Only root can see it, and how full the pools are.",
          .parameters = {name},
          .example = "",
          .kind = "volume_list",
          .run = run_volume_list},
         {.name = "volume grow",
          .summary = "Make a volume larger.",
          .description = "Mapped disks follow within a few seconds. A volume never shrinks.",
          .parameters = {required(name), required(option("--size", "SIZE", "Its whole new size."))},
          .example = "vm1 --size 40G",
          .kind = "volume_list",
          .run = run_volume_grow},
         {.name = "volume rollback",
          .summary = "Give a volume the contents and the size of one of its snapshots.",
          .description =
              "What was written since is lost. Refuses while a client has the volume. It "
              "becomes another disk, so a client that was away must map it again.",
          .parameters = {required(name),
                         required(positional("SNAPSHOT", "It stays as it is.", Offer::exports))},
          .example = "vm1 vm1-monday",
          .kind = "volume_list",
          .run = run_volume_rollback},
         {.name = "volume remove",
          .summary = "Delete a volume or a snapshot, and its export.",
          .description =
              "Its snapshots and clones stay. It refuses while a client has the volume, and "
              "never deletes a logical volume that these commands did not make.",
          .parameters = {required(name), flag("--force", "Even so. The clients' I/O fails.")},
          .example = "vm1-monday",
          .kind = "removal",
          .run = run_volume_remove},
         {.name = "volume start",
          .summary = "Export every volume that is stopped.",
          .description = "It first finishes a command that a crash has cut short. "
                         "ibtrs-volumes.service runs this at boot.",
          .parameters = {flag("--keep-trying",
                              "Repeat the steps that time may cure, such as that of "
                              "a volume whose disks are late, until they work.")},
          .example = "",
          .kind = "apply",
          .run = run_volume_start}});
    return all;
}

} // namespace ibtrsctl
