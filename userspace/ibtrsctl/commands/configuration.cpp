// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/config.h"
#include "ibtrs/files.h"
#include "ibtrs/plan.h"
#include "ibtrsctl/command.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

void run_save(Context &context) {
    const Config config = config_of(context.reader.complete_snapshot());
    const std::string file = context.arguments.find("FILE").value_or("-");
    if (file == "-") {
        context.write(format_config(config));
        return;
    }
    replace_file(file, format_config(config));
    context.confirm(SavedReport{file, config.exports->size(), config.sessions->size()});
}

Lines step_lines(const Step &step) {
    const std::string padding(std::string_view("skipped  ").size() - step.outcome.size(), ' ');
    Lines lines{state_text(step.outcome) + padding +
                fmt::format("{}: {} {}", step.object, step.action, step.detail)};
    if (step.error) {
        append(lines, {step.error->what(), step.error->next_step}, "         ");
    }
    return lines;
}

void run_apply(Context &context) {
    const std::string &file = context.arguments.at("FILE");
    // One byte more than the limit tells a file that is too large.
    const Config wanted =
        parse_config(read_file(file, max_config_bytes + 1), file == "-" ? "standard input" : file,
                     context.system.resolve);
    std::vector<Step> steps =
        plan(context.system, context.reader.complete_snapshot(), wanted, context.arguments.force());

    ApplyReport report{context.arguments.has("--dry-run")};
    const auto note = [&](const Step &step) {
        report.steps.push_back(
            {step.action, step.object, step.detail, step.outcome,
             step.error ? std::optional(details_of(*step.error)) : std::nullopt});
        if (step.error && context.exit_status == 0) {
            context.exit_status = static_cast<int>(step.error->failure);
        }
        if (!context.json()) {
            context.print(step_lines(step));
        }
    };
    if (report.dry_run) {
        std::ranges::for_each(steps, note);
    } else {
        carry_out(steps, context.control, note);
    }
    context.show(std::move(report), [](const ApplyReport &done) {
        return done.steps.empty() ? Lines{"Nothing to change."} : Lines{};
    });
}

} // namespace

Commands configuration_commands() {
    return {{.name = "save",
             .summary = "Write the running configuration as JSON.",
             .description = "Saves the exports, and the sessions that have disks. A file is "
                            "replaced atomically. Without one, the configuration itself is "
                            "printed, with or without --json.",
             .parameters = {positional("FILE", "Where to write it.", Offer::files)},
             .example = "/etc/ibtrs.json",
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
                            flag("--force", "Also remove open disks, exports in use, and last "
                                            "working paths.")},
             .example = "/etc/ibtrs.json --dry-run",
             .kind = "apply",
             .run = run_apply}};
}

} // namespace ibtrsctl
