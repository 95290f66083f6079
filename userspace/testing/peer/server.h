// SPDX-License-Identifier: GPL-2.0
// A correct server, which can be told to lie or to leave the answering to the test.
#pragma once

#include "connection.h"
#include "disk.h"

namespace peer {

class Server {
public:
    /// `behave [hold_hello=1] [hold_io=1] [invalidate=0] [quiet=1]`, then any of the parts
    /// `accept`, `welcome` and `description` with fields to falsify, and a `refusal` to give in
    /// place of descriptions. It replaces all earlier ones.
    void behave(Line command);

    /// The private data with which to answer a connect request.
    Part greeting(const Part &request) const;
    void admit(const Connection &connection, const Part &request);
    void receive(Connection &connection, Part record);

    /// Serves the request that was reported with `held=TICKET`, and falsifies the reply's fields.
    void release(Connection &connection, Number ticket, const Part &lies);

    Disk disk;

private:
    struct Slot {
        std::pair<Number, Number> latest; // sequence and attempt
        std::optional<Number> write_status;
    };

    struct Session {
        Number incarnation = 0;
        std::map<Number, Slot> slots;
        Disk::Handles handles;
    };

    void welcome(Connection &connection, const Part &hello);
    void serve(Connection &connection, const Part &request, const Part &lies);
    void run(Connection &connection, const Part &request, std::string_view data, const Part &lies);
    void reply(Connection &connection, const Part &request, const Outcome &outcome,
               const Part &lies) const;

    std::map<Bytes, Session> sessions_;
    std::map<Number, Session *> session_of_; // by connection
    std::map<Number, Part> held_;
    Number last_ticket_ = 0;

    Part accept_;
    Part welcome_;
    bool hold_hello_ = false;
    bool hold_io_ = false;
    bool invalidate_ = true;
    bool quiet_ = false;
};

} // namespace peer
