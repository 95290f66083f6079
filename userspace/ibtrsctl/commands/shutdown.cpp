// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/shutdown.h"

#include "ibtrsctl/command.h"
#include "ibtrsctl/steps.h"

#include <fmt/format.h>

namespace ibtrsctl {
namespace {

/// Well below the 90 s after which systemd gives up an unmount.
constexpr std::int64_t usual_patience_s = 20;

std::int64_t patience_s(const Context &context) {
    const Range range{0, attribute(Place::block_device, "no_path_timeout_s").range.most};
    return context.arguments.number("--timeout", range).value_or(usual_patience_s);
}

void cap_timeouts(Context &context, StepLog &log, std::int64_t seconds) {
    auto steps = plan_timeout_cap(context.reader.devices(), seconds);
    log.carry_out(steps);
}

void run_shutdown_begin(Context &context) {
    StepLog log(context);
    cap_timeouts(context, log, patience_s(context));
    log.finish();
}

void run_shutdown_finish(Context &context) {
    const std::int64_t patience = patience_s(context);
    if (!context.system.unload_module) {
        throw Error(Failure::unsupported, "the sysfs root " + context.system.root,
                    "is not the running kernel's", "Leave out --sysfs-root.");
    }
    StepLog log(context);
    cap_timeouts(context, log, patience);

    auto release = plan_release(context.system, context.reader.devices());
    log.carry_out(release);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(patience);
    while (passing_failure(release) != nullptr && std::chrono::steady_clock::now() < deadline) {
        context.environment.pause(Seconds(0.5));
        log.carry_out(release);
    }
    // The network goes next, so a disk that is still held has nothing to wait for.
    cap_timeouts(context, log, 0);

    auto unload = plan_unload(context.system);
    log.carry_out(unload);
    log.finish();
}

} // namespace

Commands shutdown_commands() {
    const auto timeout = [](const char *what) {
        return option(
            "--timeout", "SECONDS",
            fmt::format("How long to wait for {}; {} unless given.", what, usual_patience_s));
    };
    return {{.name = "shutdown begin",
             .summary = "Limit how long disks wait for a dead server.",
             .description = "Lowers each disk's no_path_timeout_s, so that no unmount hangs. "
                            "ibtrs-pre-shutdown.service runs it as a shutdown begins.",
             .parameters = {timeout("a path")},
             .example = "--timeout 10",
             .kind = "apply",
             .run = run_shutdown_begin},
            {.name = "shutdown finish",
             .summary = "Take down every mapped disk and every export.",
             .description = "Unmounts and stops the file systems, volumes and arrays on mapped "
                            "disks, and unmaps them. A disk that stays in use stays mapped. Then "
                            "it flushes the exports, tells their clients, and unloads the modules. "
                            "ibtrs_rds stays while a socket is open. "
                            "ibtrs-shutdown.service runs it before the network stops.",
             .parameters = {timeout("a path, or for a disk in use")},
             .example = "",
             .kind = "apply",
             .run = run_shutdown_finish}};
}

} // namespace ibtrsctl
