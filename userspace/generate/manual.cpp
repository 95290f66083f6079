// SPDX-License-Identifier: GPL-2.0
#include "generate.h"
#include "ibtrs/config.h"
#include "ibtrs/text.h"
#include "ibtrsctl/command.h"

#include <fmt/format.h>

namespace ibtrsctl {
namespace {

/// Plain text as lines of roff.
std::string roff(std::string_view text) {
    std::string lines;
    for (const char letter : wrapped(text, 68)) {
        if ((letter == '.' || letter == '\'') && (lines.empty() || lines.ends_with('\n'))) {
            lines += "\\&";
        }
        lines += letter == '-' ? "\\-" : letter == '\\' ? "\\e" : std::string(1, letter);
    }
    return lines + "\n";
}

std::string tagged(std::string_view tag, std::string_view text) {
    return fmt::format(".TP\n.B\n{}{}", roff(tag), roff(text));
}

std::string parameter_list(const std::vector<Parameter> &parameters) {
    std::string list;
    for (const Parameter &parameter : parameters) {
        list += tagged(parameter.name + " " + parameter.value, parameter.help);
    }
    return list;
}

std::string command_section(const Command &command) {
    return fmt::format(".SS {}.ft B\n{}.ft R\n.PP\n{}{}.PP\nExample:\n.ft B\n{}.ft R\n.br\n{}",
                       roff(command.name), roff("ibtrsctl " + command.synopsis()),
                       roff(command.summary + " " + command.description),
                       parameter_list(command.parameters),
                       roff(fmt::format("ibtrsctl {} {}", command.name, command.example)),
                       roff(fmt::format("Its JSON is of the kind \"{}\".", command.kind)));
}

std::string introduction() {
    return ".SH NAME\nibtrsctl \\- run the multipath RDMA transport, its block devices and RDS\n"
           ".SH SYNOPSIS\n.B ibtrsctl\n.RI [ option ...]\n.I command\n.RI [ argument ...]\n"
           ".SH DESCRIPTION\n" +
           roff("A server exports block devices, and a client maps them through a session. A "
                "session has up to 16 paths, each a pair of addresses, and outlives the failure of "
                "any of them. Reading needs no privilege. Changing anything needs root.") +
           ".PP\n" +
           roff("The module ibtrs_rds carries AF_RDS sockets over such sessions, one for each pair "
                "of addresses. It takes the place of the kernel's own module rds.") +
           ".PP\n" +
           roff("An address is an IPv4 or IPv6 address, with or without ip: before it, gid: and a "
                "GID, or a host name, which is resolved once.") +
           ".SH OPTIONS\n" + roff("These may stand before or after the command.") +
           parameter_list(global_options()) + tagged("--help", "Describe the command.") +
           tagged("--version", "Print the version. It stands before any command.");
}

std::string appendix() {
    std::string text =
        ".SH ENVIRONMENT\n" +
        tagged("NO_COLOR", "If not empty, there is no colour even on a terminal.") +
        tagged("MODPROBE_OPTIONS", "Its -d and -C say where modules and their options are found.") +
        tagged("NOTIFY_SOCKET",
               "Where apply --keep-trying tells systemd that it has tried every step once.") +
        ".SH FILES\n" + tagged("/etc/ibtrs/config.json", "What ibtrs.service applies at boot.") +
        tagged("share/ibtrs/output.schema.json", "The JSON Schema of what --json prints.") +
        tagged("share/ibtrs/config.schema.json",
               fmt::format("That of the file for save and apply, which may have up to {} MiB and "
                           "{} levels of nesting.",
                           max_config_bytes >> 20, max_config_depth)) +
        ".SH EXIT STATUS\n" + tagged("0", "Success.");
    for (const FailureInfo &status : failures()) {
        text += tagged(fmt::format("{} ({})", static_cast<int>(status.failure), status.code),
                       status.meaning);
    }
    return text + ".SH SEE ALSO\n.BR rdma (8),\n.BR lsblk (8)\n";
}

} // namespace

std::string manual_page() {
    std::string page = fmt::format(".\\\" SPDX-License-Identifier: GPL-2.0\n.\\\" {}\n"
                                   ".TH IBTRSCTL 8 {} \"IBTRS {}\"\n.nh\n.ad l\n",
                                   generated_notice, IBTRS_RELEASE_DATE, IBTRS_VERSION);
    page += introduction() + ".SH COMMANDS\n";
    for (const Command &command : commands()) {
        page += command_section(command);
    }
    return page + appendix();
}

} // namespace ibtrsctl
