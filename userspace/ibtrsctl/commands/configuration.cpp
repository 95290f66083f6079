// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/config.h"
#include "ibtrs/files.h"
#include "ibtrs/plan.h"
#include "ibtrsctl/command.h"
#include "ibtrsctl/steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace ibtrsctl {
namespace {

constexpr Seconds first_pause(1);
constexpr Seconds longest_pause(8);

Config read_config(const std::string &file, const Resolver &resolve) {
    // One byte more than the limit tells a file that is too large.
    return parse_config(read_file(file, max_config_bytes + 1),
                        file == "-" ? "standard input" : file, resolve);
}

std::set<std::string> entries_of(const Config &config, const std::string &root) {
    std::set<std::string> entries;
    for (const ExportSpec &spec : config.exports.value_or(std::vector<ExportSpec>{})) {
        entries.insert("export " + spec.name);
    }
    for (const SessionConfig &session : config.sessions.value_or(std::vector<SessionConfig>{})) {
        for (const DeviceConfig &device : session.devices) {
            entries.insert(fmt::format("disk {}/{}", session.name, device.export_name));
        }
    }
    if (config.rds) {
        entries.insert("RDS");
        for (const RdsPeerConfig &peer : config.rds->peers.value_or(std::vector<RdsPeerConfig>{})) {
            if (!peer.paths.empty()) {
                entries.insert("RDS peer " + kernel_form(root, peer.pair).text());
            }
        }
    }
    return entries;
}

/// A disk whose server is away does not run, so saving forgets it. That must not go unnoticed.
Lines dropped_entries(const std::string &file, const Config &saved, const System &system) {
    Lines lines;
    try {
        std::error_code ignored;
        const auto kept = entries_of(saved, system.root);
        const bool exists = std::filesystem::is_regular_file(file, ignored);
        for (const std::string &entry :
             entries_of(exists ? read_config(file, system.resolve) : saved, system.root)) {
            if (!kept.contains(entry)) {
                lines.emplace_back(fmt::format("Dropped {}, which is not running.", entry));
            }
        }
    } catch (const Error &) {
        return {}; // it was no configuration
    }
    return lines;
}

void run_save(Context &context) {
    const Config config = config_of(context.reader.complete_snapshot());
    const std::string file = context.arguments.find("FILE").value_or("-");
    if (file == "-") {
        context.write(format_config(config));
        return;
    }
    Lines dropped = dropped_entries(file, config, context.system);
    replace_file(file, format_config(config));
    context.show(
        SavedReport{file, config.exports->size(), config.sessions->size(), config.rds.has_value()},
        [&](const SavedReport &) { return dropped; });
}

/// The pauses of --keep-trying. The boot goes on from the first.
class Retries {
public:
    explicit Retries(const Environment &environment) : environment_(environment) {}

    void wait_because(const Error &error) {
        environment_.ready(fmt::format("Still trying: {}", error.what()));
        environment_.pause(pause_);
        pause_ = std::min(2 * pause_, longest_pause);
    }

private:
    const Environment &environment_;
    Seconds pause_ = first_pause;
};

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

/// Only failed steps are tried again. A new plan would undo what an operator has done meanwhile.
void apply_until_done(Context &context, StepLog &log) {
    Retries retries(context.environment);
    const Config wanted = read_config(context.arguments.at("FILE"),
                                      patient_resolver(context.system.resolve, retries));
    auto steps = plan_boot(context.system, context.reader.complete_snapshot(), wanted,
                           context.arguments.force());
    log.carry_out(steps);
    while (const Error *error = passing_failure(steps)) {
        retries.wait_because(*error);
        log.carry_out(steps);
    }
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
    const Config wanted = read_config(given.at("FILE"), context.system.resolve);
    auto steps = plan(context.system, context.reader.complete_snapshot(), wanted, given.force());
    if (given.has("--dry-run")) {
        std::ranges::for_each(steps, [&](const Step &step) { log.note(step); });
    } else {
        log.carry_out(steps);
    }
    log.finish();
}

} // namespace

Commands configuration_commands() {
    return {{.name = "save",
             .summary = "Write the running configuration as JSON.",
             .description = "Saves the exports, the sessions that have disks, and the settings and "
                            "further paths of ibtrs_rds if it is loaded. A file is "
                            "replaced atomically. Without one, the configuration itself is "
                            "printed, with or without --json.",
             .parameters = {positional("FILE", "Where to write it.", Offer::files)},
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
                            flag("--dry-run", "Only print the steps."),
                            flag("--keep-trying", "Repeat the steps that time may cure, such as a "
                                                  "map whose server is away, until they work."),
                            flag("--force", "Also remove open disks, exports in use, and last "
                                            "working paths.")},
             .example = "/etc/ibtrs/config.json --dry-run",
             .kind = "apply",
             .run = run_apply}};
}

} // namespace ibtrsctl
