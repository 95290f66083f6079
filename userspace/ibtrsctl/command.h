// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/control.h"
#include "ibtrs/reader.h"
#include "ibtrsctl/arguments.h"
#include "ibtrsctl/cli.h"
#include "ibtrsctl/json.h"
#include "ibtrsctl/reports.h"
#include "ibtrsctl/text.h"

#include <functional>
#include <string>
#include <vector>

namespace ibtrsctl {

/// What a running command works with.
class Context {
public:
    Context(const Environment &environment, Arguments given);

    bool json() const { return arguments.has("--json"); }

    /// Prints the report with --json, and otherwise what `render` makes of it.
    template <typename AnyReport, typename Render>
    void show(AnyReport report, const Render &render, Layout layout = Layout::indented) {
        if (json()) {
            print_json(std::move(report), layout);
        } else {
            print(render(report));
        }
    }
    /// For a change, which says nothing to a person when it works.
    void confirm(const Report &report);
    /// For what is done as asked, but looks like a slip.
    void warn(const std::string &warning);
    /// Those that wait for a JSON document to carry them.
    const std::vector<std::string> &warnings() const { return warnings_; }
    void print(const Lines &lines);
    void write(std::string_view bytes);

    const Environment &environment;
    const Arguments arguments;
    const System system;
    const Control control;
    Reader reader;
    int exit_status = 0;

private:
    void print_json(const Report &report, Layout layout);

    std::vector<std::string> warnings_;
};

/// One definition gives the parser, the help, the man page and the completions.
struct Command {
    std::string name; ///< "status" or "session list"
    std::string summary;
    std::string description;
    std::vector<Parameter> parameters;
    std::string example; ///< what follows the name
    std::string kind;    ///< of its JSON
    void (*run)(Context &);

    std::string group() const;
    std::string verb() const;
    std::string synopsis() const;
};

using Commands = std::vector<Command>;

inline constexpr std::string_view program_summary =
    "Run IBTRS, the multipath RDMA transport, its block devices and its RDS sockets.";

const Commands &commands();
const std::vector<Parameter> &global_options();
std::string_view group_summary(std::string_view group);

// Each file in commands/ defines one of these.
Commands status_commands();
Commands session_commands();
Commands key_commands();
Commands path_commands();
Commands export_commands();
Command export_set_command();
Commands volume_commands();
Commands device_commands();
Commands mirror_commands();
Commands rds_socket_commands();
Commands rds_ping_commands();
Commands rds_peer_commands();
Commands stats_commands();
Commands top_commands();
Commands event_commands();
Commands wait_commands();
Commands metrics_commands();
Commands configuration_commands();
Commands shutdown_commands();
Commands doctor_commands();

} // namespace ibtrsctl
