// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/mirrors.h"
#include "ibtrsctl/command.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

namespace ibtrsctl {
namespace {

Lines event_line(const EventReport &event) {
    Text line = Text(event.time, Tone::dim) + " " + event.action;
    if (!event.object) {
        return {line + " some events: read the state anew with `ibtrsctl status`"};
    }
    line += fmt::format(" {} {}", event.side.value_or(""), *event.object);
    for (const auto &[key, value] : {std::pair{"device", event.device},
                                     {"session", event.session},
                                     {"path", event.path},
                                     {"export", event.export_name},
                                     {"mirror", event.mirror}}) {
        line += value ? fmt::format(" {}={}", key, *value) : "";
    }
    line = event.state ? line + " state=" + state_text(*event.state) : line;
    return {event.reason ? line + ": " + *event.reason : line};
}

std::string announced_state(const ClientPath &path) {
    return path.phase;
}

std::string announced_state(const ServerPath &path) {
    return path.state;
}

std::optional<std::string> announced_reason(const ClientPath &path) {
    return path.connected() ? path.standby_reason : path.last_failure;
}

std::optional<std::string> announced_reason(const ServerSession &session) {
    return session.path_fault;
}

std::optional<std::string> announced_reason(const auto &) {
    return std::nullopt;
}

std::optional<std::string> cause_if_any(const std::optional<std::string> &cause) {
    return cause == "none" ? std::nullopt : cause;
}

std::vector<Event> existing_objects(const Snapshot &snapshot) {
    std::vector<Event> events;
    const auto add_sessions = [&](const char *side, const auto &sessions) {
        for (const auto &session : sessions) {
            events.push_back({"exists", "session", side, session.name, {}, {}, {}, session.state});
            events.back().reason = announced_reason(session);
            for (const auto &path : session.paths) {
                events.push_back({"exists",
                                  "path",
                                  side,
                                  session.name,
                                  path.name,
                                  {},
                                  {},
                                  announced_state(path)});
                events.back().reason = announced_reason(path);
            }
        }
    };
    add_sessions("client", snapshot.client_sessions);
    for (const Device &device : snapshot.devices) {
        events.push_back({"exists",
                          "device",
                          "client",
                          device.session,
                          {},
                          device.name,
                          device.export_name,
                          device.state,
                          cause_if_any(device.cause),
                          device.reason});
    }
    for (const Mirror &mirror : snapshot.mirrors) {
        events.push_back({.action = "exists",
                          .object = "mirror",
                          .side = "client",
                          .state = mirror.state,
                          .reason = mirror.reason,
                          .mirror = mirror.name});
    }
    if (snapshot.server && snapshot.server->reason) {
        events.push_back({.action = "exists",
                          .object = "server",
                          .side = "server",
                          .state = snapshot.server->state,
                          .reason = snapshot.server->reason});
    }
    add_sessions("server", snapshot.server_sessions);
    for (const Export &exported : snapshot.exports) {
        events.push_back({"exists",
                          "export",
                          "server",
                          {},
                          {},
                          {},
                          exported.name,
                          exported.state,
                          cause_if_any(exported.cause),
                          exported.reason});
    }
    return events;
}

void run_events(Context &context) {
    using std::chrono::steady_clock;
    const auto count = context.arguments.number("--count", {1});
    const auto timeout = context.arguments.seconds("--timeout", 0);
    if (!context.system.listen) {
        throw Error(Failure::unsupported, "events", "come from the running kernel only",
                    "Leave out --sysfs-root.");
    }
    const auto show = [&](const Event &event) {
        context.show(EventReport{event, time_now()}, event_line, Layout::one_line);
    };
    // Listening first leaves no gap between the state and its changes.
    const EventSource next = context.system.listen();
    if (context.arguments.has("--existing")) {
        Snapshot snapshot = context.reader.snapshot();
        snapshot.mirrors = list_mirrors(context.system);
        for (const Event &event : existing_objects(snapshot)) {
            show(event);
        }
    }
    const auto deadline =
        timeout ? steady_clock::now() + std::chrono::ceil<steady_clock::duration>(*timeout)
                : steady_clock::time_point::max();
    for (std::int64_t seen = 0; !count || seen < *count; ++seen) {
        if (const auto event = next(deadline)) {
            show(*event);
        } else if (count) {
            throw Error(Failure::timed_out, "the kernel",
                        fmt::format("sent {} of {} events in time", seen, *count),
                        "Give a longer --timeout.");
        } else {
            return;
        }
    }
}

} // namespace

Commands event_commands() {
    return {{.name = "events",
             .summary = "Print changes of state as they happen.",
             .description =
                 "Prints a line for each uevent of a session, path, mapped disk, mirror or "
                 "export, with the reason for a fault or a refusal. If the kernel had "
                 "to drop some, the action is lost.",
             .parameters = {flag("--existing", "First print each object that exists."),
                            option("--count", "N", "Stop after this many changes."),
                            option("--timeout", "SECONDS",
                                   "Stop after this long. It is a failure only with --count.")},
             .example = "--existing --json",
             .kind = "event",
             .run = run_events}};
}

} // namespace ibtrsctl
