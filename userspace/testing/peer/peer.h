// SPDX-License-Identifier: GPL-2.0
// The commands, and the loop that waits for them and for the other side.
#pragma once

#include "server.h"

namespace peer {

class Peer {
public:
    explicit Peer(bool tcp);

    /// Returns at the end of the standard input.
    void run();

private:
    bool read_commands();
    Part execute(Line command);
    Part execute_on(Connection &connection, Line command);
    Part listen(const Part &command);
    Part connect(Part command);
    Part access_disk(const Part &command);

    void handle_manager_event();
    void handle_connect_request(End end, const Bytes &private_data);
    Connection &add(End end, Part greeting, Connection::Receiver receiver);

    Handle<rdma_event_channel> manager_; ///< none if it speaks TCP
    std::vector<int> tcp_listeners_;
    std::vector<Handle<rdma_cm_id>> listeners_;
    Server server_;
    std::optional<Part> bare_answer_; ///< to every connect, in place of that server's
    std::map<Number, std::unique_ptr<Connection>> connections_;
    Number last_connection_ = 0;
    std::string input_;
};

} // namespace peer
