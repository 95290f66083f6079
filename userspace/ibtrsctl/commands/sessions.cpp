// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/command.h"
#include "ibtrsctl/selection.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

Row session_row(const auto &session, const char *side, const std::string &policy) {
    const auto up = std::ranges::count_if(session.paths, &Path::connected);
    return {session.name,
            side,
            state_text(session.state),
            fmt::format("{}/{}", up, session.paths.size()),
            session.protocol,
            policy,
            session.peer_hostname};
}

Lines session_table(const SessionList &sessions) {
    std::vector<Row> rows{
        heading({"SESSION", "SIDE", "STATE", "PATHS", "PROTOCOL", "POLICY", "PEER"})};
    for (const ClientSession &session : sessions.client) {
        rows.push_back(session_row(session, "client", session.mp_policy));
    }
    for (const ServerSession &session : sessions.server) {
        rows.push_back(session_row(session, "server", "-"));
    }
    return aligned(rows);
}

/// Lists every attribute of a record, under its JSON key.
template <typename Record> struct PropertyLister {
    const Record &value;
    std::vector<Row> rows{};

    void record(std::string_view) {}
    void field(std::string_view, auto, std::string_view) {}
    void file(const Attribute &attribute, auto member) { add(attribute.key(), value.*member); }
    void explained(const Attribute &attribute, auto member, std::string_view key, auto reason) {
        file(attribute, member);
        add(key, value.*reason);
    }

    void add(std::string_view key, const auto &content) {
        const std::string text = fmt::to_string(content);
        rows.push_back({std::string(key), key == "state" ? state_text(text) : text});
    }
    template <typename Value> void add(std::string_view key, const std::optional<Value> &content) {
        add(key, content ? fmt::to_string(*content) : "-");
    }
};

template <typename Record> Lines properties_of(const char *kind, const Record &record) {
    PropertyLister<Record> lister{record};
    describe(lister, Of<Record>{});
    Lines lines{Text(fmt::format("{} {}", kind, record.name), Tone::bold)};
    append(lines, aligned(lister.rows), "  ");
    return lines;
}

Lines session_details(const SessionList &sessions) {
    Lines lines;
    const auto add = [&](const char *kind, const auto &side) {
        for (const auto &session : side) {
            append(lines, properties_of(kind, session));
            for (const auto &path : session.paths) {
                append(lines, properties_of("path", path), "  ");
            }
        }
    };
    add("client session", sessions.client);
    add("server session", sessions.server);
    return lines;
}

void run_session_list(Context &context) {
    context.show(selected_sessions(context), session_table);
}

void run_session_show(Context &context) {
    context.show(selected_sessions(context), session_details);
}

void run_session_set(Context &context) {
    const Arguments &given = context.arguments;
    const auto key = given.value_of(Place::client_session, "server_key");
    const Settings settings = key ? given.optional_settings(Place::client_session)
                                  : given.settings(Place::client_session);
    const ClientSession session = selected_client_session(context);
    if (key && !session.server_key) {
        throw Error(Failure::invalid, "session " + session.name, "has no keys",
                    "Unmap its disks, and map them with --server-key.");
    }
    context.control.set_session(session.name, settings);
    if (key) {
        context.control.set_server_key(session.name, *key);
    }
    context.confirm(selected_sessions(context));
}

void run_session_reconnect(Context &context) {
    context.control.reconnect_session(selected_client_session(context).name);
    context.confirm(selected_sessions(context));
}

} // namespace

Commands session_commands() {
    const Parameter session = required(session_parameter());
    auto settings = with_settings(session, Place::client_session);
    settings.push_back(option_for(attribute(Place::client_session, "server_key")));
    return {{.name = "session list",
             .summary = "List the sessions of both sides.",
             .description = "PATHS counts the connected paths, and all of them.",
             .parameters = {},
             .example = "",
             .kind = "session_list",
             .run = run_session_list},
            {.name = "session show",
             .summary = "Show every attribute of a session and its paths.",
             .description = "On a server, the client's name for a session is enough, without the "
                            "@ and the id.",
             .parameters = {session},
             .example = "store",
             .kind = "session_list",
             .run = run_session_show},
            {.name = "session set",
             .summary = "Change the settings of a session.",
             .description = "Runs on the client. Either all of the settings change, or none does.",
             .parameters = settings,
             .example = "store --mp-policy round-robin --path-timeout-ms 500",
             .kind = "session_list",
             .run = run_session_set},
            {.name = "session reconnect",
             .summary = "Connect every path of a session anew.",
             .description = "Runs on the client, and returns at once. I/O waits meanwhile.",
             .parameters = {session},
             .example = "store",
             .kind = "session_list",
             .run = run_session_reconnect}};
}

} // namespace ibtrsctl
