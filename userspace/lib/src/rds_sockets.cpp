// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/rds_sockets.h"

#include "bytes.h"
#include "ibtrs/error.h"
#include "ibtrs/rds_pair.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <linux/rds.h>

#include <algorithm>

namespace ibtrs {
namespace {

using AddressBytes = decltype(Address::bytes);
using Endpoint = std::pair<AddressBytes, std::uint16_t>;

struct Backlog {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;
};

using Backlogs = std::map<Endpoint, Backlog>;

/// A newer module's rows may be longer.
template <typename Row> std::vector<Row> rows_of(const RdsTable &table) {
    const std::string_view bytes = table.bytes;
    if (!bytes.empty() && (table.row_size < sizeof(Row) || bytes.size() % table.row_size != 0)) {
        throw Error(Failure::unsupported, "a table of RDS",
                    fmt::format("has {} bytes in rows of {}, where a row needs {}", bytes.size(),
                                table.row_size, sizeof(Row)),
                    "Use the ibtrsctl that came with the modules.");
    }
    std::vector<Row> rows;
    for (std::size_t at = 0; at < bytes.size(); at += table.row_size) {
        rows.push_back(from_bytes<Row>(bytes.substr(at)));
    }
    return rows;
}

Endpoint endpoint_of(in6_addr address, std::uint16_t network_port) {
    return {from_bytes<AddressBytes>(bytes_of(address)), ntohs(network_port)};
}

Endpoint bound_end(const rds6_info_socket &row) {
    return endpoint_of(row.bound_addr, row.bound_port);
}

/// A message names no socket, but only one can be bound to its local end.
void add_backlogs(const RdsTable &table, Backlogs &backlogs) {
    for (const auto &message : rows_of<rds6_info_message>(table)) {
        Backlog &backlog = backlogs[endpoint_of(message.laddr, message.lport)];
        ++backlog.messages;
        backlog.bytes += message.len;
    }
}

void set_unless_wildcard(const Endpoint &end, std::optional<std::string> &text,
                         std::optional<std::int64_t> &port) {
    const Address address = unmapped({Address::Family::ipv6, end.first, ""});
    if (address.bytes != AddressBytes{}) {
        text = address.text();
        port = end.second;
    }
}

} // namespace

std::vector<RdsSocket> sockets_in(const RdsTables &tables, const SocketOwners &owners) {
    Backlogs outgoing;
    Backlogs incoming;
    add_backlogs(tables.unsent, outgoing);
    add_backlogs(tables.unacknowledged, outgoing);
    add_backlogs(tables.unread, incoming);

    auto rows = rows_of<rds6_info_socket>(tables.sockets);
    std::ranges::stable_sort(rows, {}, bound_end);
    std::vector<RdsSocket> sockets;
    for (const rds6_info_socket &row : rows) {
        if (row.inum == tables.own_inode) {
            continue;
        }
        const Endpoint bound = bound_end(row);
        RdsSocket &socket = sockets.emplace_back();
        socket.inode = row.inum;
        set_unless_wildcard(bound, socket.local, socket.local_port);
        set_unless_wildcard(endpoint_of(row.connected_addr, row.connected_port), socket.peer,
                            socket.peer_port);
        socket.send_buffer_bytes = row.sndbuf;
        socket.send_messages = outgoing[bound].messages;
        socket.send_bytes = outgoing[bound].bytes;
        socket.receive_buffer_bytes = row.rcvbuf;
        socket.receive_messages = incoming[bound].messages;
        socket.receive_bytes = incoming[bound].bytes;
        if (const auto found = owners.find(socket.inode); found != owners.end()) {
            socket.processes = found->second;
        }
    }
    return sockets;
}

} // namespace ibtrs
