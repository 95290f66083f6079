// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/command.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

namespace ibtrsctl {
namespace {

std::string endpoint_text(const std::optional<std::string> &address,
                          std::optional<std::int64_t> port) {
    const auto parsed = parse_address(address.value_or(""));
    if (!parsed || !port) {
        return "-";
    }
    return parsed->family == Address::Family::ipv6 ? fmt::format("[{}]:{}", parsed->bare(), *port)
                                                   : fmt::format("{}:{}", parsed->bare(), *port);
}

std::string processes_text(const std::vector<Process> &processes) {
    std::vector<std::string> names;
    names.reserve(processes.size());
    for (const Process &process : processes) {
        names.push_back(fmt::format("{} ({})", process.command, process.pid));
    }
    return names.empty() ? "-" : fmt::to_string(fmt::join(names, ", "));
}

Lines socket_table(const RdsSocketList &list) {
    const auto size = [](std::uint64_t bytes) { return format_bytes(static_cast<double>(bytes)); };
    const auto queue = [&](std::uint64_t messages, std::uint64_t bytes) {
        return messages == 0 ? "0" : fmt::format("{} ({})", messages, size(bytes));
    };
    std::vector<Row> rows{
        heading({"LOCAL", "PEER", "SEND-Q", "SNDBUF", "RECV-Q", "RCVBUF", "PROCESS"})};
    for (const RdsSocket &socket : list.sockets) {
        rows.push_back({endpoint_text(socket.local, socket.local_port),
                        endpoint_text(socket.peer, socket.peer_port),
                        queue(socket.send_messages, socket.send_bytes),
                        size(socket.send_buffer_bytes),
                        queue(socket.receive_messages, socket.receive_bytes),
                        size(socket.receive_buffer_bytes), processes_text(socket.processes)});
    }
    return aligned(rows, 2, 6);
}

void run_rds_sockets(Context &context) {
    const System &system = context.system;
    if (!system.read_rds_tables) {
        throw Error(Failure::unsupported, "sockets", "come from the running kernel only",
                    "Leave out --sysfs-root.");
    }
    context.reader.require_rds();
    const RdsTables tables = system.read_rds_tables();
    context.show(RdsSocketList{sockets_in(tables, system.socket_owners())}, socket_table);
}

} // namespace

Commands rds_socket_commands() {
    return {{.name = "rds sockets",
             .summary = "List the RDS sockets, with their queues and processes.",
             .description = "SEND-Q counts the datagrams that no peer has acknowledged, and RECV-Q "
                            "those that wait for the program. Only root sees the processes "
                            "of other users. It loads no module.",
             .parameters = {},
             .example = "",
             .kind = "rds_socket_list",
             .run = run_rds_sockets}};
}

} // namespace ibtrsctl
