// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/config.h"
#include "ibtrs/disks.h"
#include "ibtrs/exports.h"
#include "ibtrs/files.h"
#include "ibtrs/plan.h"
#include "ibtrs/saving.h"
#include "ibtrsctl/command.h"
#include "ibtrsctl/selection.h"
#include "ibtrsctl/steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

namespace ibtrsctl {
namespace {

std::string bytes_of(const std::string &file) {
    // One byte more than the limit tells a file that is too large.
    return read_file(file, max_config_bytes + 1);
}

Config read_config(Context &context, const Resolver &resolve) {
    const std::string &file = context.arguments.at("FILE");
    const std::string bytes = bytes_of(file);
    Config config = parse_config(bytes, file == "-" ? "standard input" : file, resolve);
    for (const std::string &doubt : doubts_about_config(bytes)) {
        context.warn(doubt);
    }
    for (const SessionConfig &session : config.sessions.value_or(std::vector<SessionConfig>{})) {
        warn_of_foreign_sources(context, session.paths);
    }
    return config;
}

/// An operator who has changed only the path would otherwise never learn why nothing happens.
void warn_of_moved_disks(Context &context, const Config &config) {
    const System &system = context.system;
    for (const ExportSpec &spec : config.exports.value_or(std::vector<ExportSpec>{})) {
        const auto name = spec.disk_id ? disk_at(system, spec.device) : std::nullopt;
        if (name && disk_id(system.root, *name) != spec.disk_id) {
            context.warn(
                fmt::format("export {} follows its disk_id, and {} is another disk now. To "
                            "serve that one, delete the disk_id from the file.",
                            spec.name, spec.device));
        }
    }
}

/// What a file held before a save.
struct Earlier {
    std::string bytes;
    Config config{};
    std::string loss{}; ///< what writing it anew would lose, if anything
};

Earlier read_earlier(const Context &context, const std::string &file) {
    bool unresolved = false;
    const auto resolve = [&](const std::string &host) {
        unresolved = true;
        auto addresses = context.system.resolve(host);
        unresolved = false;
        return addresses;
    };
    std::error_code ignored;
    Earlier earlier{std::filesystem::is_regular_file(file, ignored) ? bytes_of(file) : ""};
    try {
        if (!earlier.bytes.empty()) {
            earlier.config = parse_config(earlier.bytes, file, resolve);
            earlier.loss = has_comments(earlier.bytes) ? "its comments" : "";
        }
    } catch (const Error &error) {
        // A name server that is away must not cost the file what is only away too.
        if (unresolved && !context.arguments.has("--prune")) {
            throw Error(error.failure, error.object, error.cause,
                        "Mend the name, or save only what runs now, with --prune.");
        }
        earlier.loss = fmt::format("what it held, which cannot be read ({})", error.what());
    }
    return earlier;
}

Lines saved_lines(const SavedReport &report) {
    Lines lines;
    for (const std::string &entry : report.kept) {
        lines.emplace_back(fmt::format("Kept {}, which is not running. --prune drops it.", entry));
    }
    for (const std::string &entry : report.dropped) {
        lines.emplace_back(fmt::format("Dropped {}, which is not running.", entry));
    }
    return lines;
}

void run_save(Context &context) {
    const Snapshot running = context.reader.complete_snapshot();
    const std::string file = context.arguments.find("FILE").value_or("-");
    if (file == "-") {
        context.write(format_config(plan_save(context.system, running, {}).config));
        return;
    }
    const Earlier earlier = read_earlier(context, file);
    Saving saving = plan_save(context.system, running, earlier.config);
    if (context.arguments.has("--prune")) {
        saving.config = plan_save(context.system, running, {}).config;
        std::ranges::move(std::exchange(saving.kept, {}), std::back_inserter(saving.dropped));
    }
    const Config &config = saving.config;
    const bool changes = config != earlier.config;
    if (changes && !earlier.loss.empty()) {
        replace_file(file + ".old", earlier.bytes);
        context.warn(
            fmt::format("{0} has lost {1}. The earlier file is {0}.old", file, earlier.loss));
    }
    if (changes || earlier.loss.empty()) {
        replace_file(file, format_config(config));
    }
    context.show(SavedReport{file, config.exports->size(), config.sessions->size(),
                             config.rds.has_value(), saving.kept, saving.dropped},
                 saved_lines);
}

/// A name server may be as late as a storage server.
Resolver patient_resolver(const Resolver &resolve, Retries &retries) {
    return [&](const std::string &host) {
        while (true) {
            try {
                return resolve(host);
            } catch (const Error &error) {
                retries.wait_because(error);
            }
        }
    };
}

void apply_until_done(Context &context, StepLog &log) {
    Retries retries(context.environment);
    const Config wanted = read_config(context, patient_resolver(context.system.resolve, retries));
    warn_of_moved_disks(context, wanted);
    auto steps = plan_boot(context.system, context.reader.complete_snapshot(), wanted,
                           context.arguments.force());
    forget_removals(context.system, wanted);
    log.carry_out_until_done(steps, retries);
}

void run_apply(Context &context) {
    const Arguments &given = context.arguments;
    StepLog log(context);
    if (given.has("--keep-trying") && !given.has("--dry-run")) {
        apply_until_done(context, log);
        log.finish();
        if (context.exit_status == 0) {
            context.environment.ready("Applied " + given.at("FILE"));
        }
        return;
    }
    const Config wanted = read_config(context, context.system.resolve);
    warn_of_moved_disks(context, wanted);
    auto steps = plan(context.system, context.reader.complete_snapshot(), wanted, given.force());
    if (given.has("--dry-run")) {
        rehearse(steps);
        std::ranges::for_each(steps, [&](const Step &step) { log.note(step); });
    } else {
        forget_removals(context.system, wanted);
        log.carry_out(steps);
    }
    log.finish();
}

} // namespace

Commands configuration_commands() {
    return {{.name = "save",
             .summary = "Write the running configuration as JSON.",
             .description =
                 "Saves the exports, the sessions that have disks, and the settings and "
                 "further paths of ibtrs_rds if it is loaded. A file is "
                 "replaced atomically, and keeps the entries that are only away: those that "
                 "ibtrsctl has not removed since the boot. If that loses comments, the earlier "
                 "file stays as FILE.old. Without a file, the configuration itself is "
                 "printed, with or without --json.",
             .parameters = {positional("FILE", "Where to write it.", Offer::files),
                            flag("--prune", "Also drop the entries that are only away.")},
             .example = "/etc/ibtrs/config.json",
             .kind = "saved",
             .run = run_save},
            {.name = "apply",
             .summary = "Bring the system to a saved configuration.",
             .description = "Checks the whole file first. Then it adds, changes and removes only "
                            "what differs, so a second run changes nothing. After a failure it "
                            "goes on with the other exports and sessions, and exits with the "
                            "status of the first failure.",
             .parameters = {required(positional("FILE", "The configuration; - is standard input.",
                                                Offer::files)),
                            flag("--dry-run",
                                 "Only print the steps, and which of them are bound to fail."),
                            flag("--keep-trying", "Repeat the steps that time may cure, such as a "
                                                  "map whose server is away, until they work."),
                            flag("--force", "Also remove open disks, exports in use, and last "
                                            "working paths.")},
             .example = "/etc/ibtrs/config.json --dry-run",
             .kind = "apply",
             .run = run_apply}};
}

} // namespace ibtrsctl
