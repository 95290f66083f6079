// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/command.h"

#include "ibtrs/text.h"

#include <algorithm>
#include <cerrno>

namespace ibtrsctl {

Context::Context(const Environment &environment, Arguments given)
    : environment(environment), arguments(std::move(given)),
      system(environment.open_system(arguments.find("--sysfs-root").value_or("/sys"))),
      control(system), reader(system.root) {}

void Context::confirm(const Report &report) {
    if (json()) {
        print_json(report, Layout::indented);
    }
}

void Context::warn(const std::string &warning) {
    if (json()) {
        warnings_.push_back(warning);
    } else {
        environment.err << "ibtrsctl: warning: " << printable(warning) << '\n';
    }
}

void Context::print(const Lines &lines) {
    std::string bytes;
    for (const Text &line : lines) {
        bytes.append(line.render(environment.colour)).push_back('\n');
    }
    write(bytes);
}

void Context::write(std::string_view bytes) {
    for (const std::string &warning : reader.take_warnings()) {
        environment.err << "ibtrsctl: left out an object: " << printable(warning) << '\n';
    }
    errno = 0;
    if (!(environment.out << bytes << std::flush)) {
        throw system_error("standard output", "written", errno != 0 ? errno : EIO);
    }
}

void Context::print_json(const Report &report, Layout layout) {
    std::ranges::move(reader.take_warnings(), std::back_inserter(warnings_));
    write(to_json(report, std::exchange(warnings_, {}), layout));
}

std::string Command::group() const {
    const auto blank = name.find(' ');
    return blank == std::string::npos ? "" : name.substr(0, blank);
}

std::string Command::verb() const {
    return name.substr(name.find(' ') + 1);
}

std::string Command::synopsis() const {
    std::string words = name;
    for (const Parameter &parameter : parameters) {
        words += " " + parameter.synopsis();
    }
    return words;
}

const Commands &commands() {
    static const Commands all = [] {
        Commands joined;
        for (const auto define :
             {status_commands, export_commands, volume_commands, device_commands, mirror_commands,
              session_commands, path_commands, key_commands, rds_socket_commands, rds_ping_commands,
              rds_peer_commands, stats_commands, top_commands, event_commands, wait_commands,
              metrics_commands, configuration_commands, shutdown_commands, doctor_commands}) {
            const Commands more = define();
            joined.insert(joined.end(), more.begin(), more.end());
        }
        return joined;
    }();
    return all;
}

const std::vector<Parameter> &global_options() {
    static const std::vector<Parameter> options{
        flag("--json", "Print JSON, also for an error."),
        option("--sysfs-root", "FOLDER", "Use this tree in place of /sys.", Offer::files)};
    return options;
}

std::string_view group_summary(std::string_view group) {
    static const std::map<std::string_view, std::string_view> summaries{
        {"export", "Offer this host's disks to clients."},
        {"volume", "Make, copy and export thin volumes."},
        {"device", "List and tune mapped disks."},
        {"mirror", "Keep a disk on several servers."},
        {"session", "List and tune sessions."},
        {"path", "List, add and take down paths."},
        {"key", "Show and rotate this host's key."},
        {"rds", "Watch and set up RDS sockets over IBTRS."},
        {"shutdown", "Take IBTRS down with its host."},
        {"wait", "Wait until something is up, or may go down."}};
    return summaries.at(group);
}

} // namespace ibtrsctl
