// SPDX-License-Identifier: GPL-2.0
#include "server.h"

#include <algorithm>

#include "layouts.h"

namespace peer {
namespace {

enum Verdict : Number { other_major_version = 1, session_gone = 6 };

bool is_registered(const Part &request) {
    return (request.number("flags") & registered_flag) != 0;
}

Remote remote_of(const Part &request) {
    return {request.number("address"), request.number("key")};
}

std::pair<Number, Number> turn_of(const Part &request) {
    return {request.number("sequence"), request.number("attempt")};
}

} // namespace

void Server::behave(Line command) {
    Part &options = command.front();
    hold_hello_ = options.take("hold_hello", 0) != 0;
    hold_io_ = options.take("hold_io", 0) != 0;
    invalidate_ = options.take("invalidate", 1) != 0;
    quiet_ = options.take("quiet", 0) != 0;
    options.expect_all_taken();
    const auto lies = [&](const std::string &name) {
        const auto found = std::find_if(command.begin(), command.end(),
                                        [&](const Part &part) { return part.name == name; });
        return found == command.end() ? Part{name} : *found;
    };
    accept_ = lies("accept");
    welcome_ = lies("welcome");
    disk.description = lies("description");
    const Part refusal = lies("refusal");
    disk.refusal = refusal.fields.empty() ? std::nullopt : std::optional(refusal);
}

Part Server::greeting(const Part &request) const {
    const bool understood =
        request.number("magic") == magic && request.number("major") == major_version;
    return Part{"accept", {{"verdict", understood ? 0 : Number{other_major_version}}}}.with(
        accept_);
}

void Server::admit(const Connection &connection, const Part &request) {
    session_of_[connection.number()] = &sessions_[request.bytes("session")];
}

void Server::receive(Connection &connection, Part record) {
    if (record.name != "request") {
        connection.report({record});
        if (record.name == "hello" && !hold_hello_) {
            welcome(connection, record);
        }
        return;
    }
    const Part header = record.number("operation") == cancel_operation
                            ? Part{"cancel"}
                            : decode_block_header(record.bytes("header"));
    if (hold_io_ && header.name == "io") {
        record.fields["held"] = ++last_ticket_;
        held_[last_ticket_] = record;
        connection.report({record, header});
        return;
    }
    if (!quiet_) {
        connection.report({record, header});
    }
    serve(connection, record, {});
}

void Server::release(Connection &connection, Number ticket, const Part &lies) {
    serve(connection, held_.at(ticket), lies);
    held_.erase(ticket);
}

void Server::welcome(Connection &connection, const Part &hello) {
    Session &session = *session_of_.at(connection.number());
    Part answer{"welcome"};
    if (hello.number("incarnation") != 0 && hello.number("incarnation") != session.incarnation) {
        answer.fields["verdict"] = Number{session_gone};
    } else if (session.incarnation == 0) {
        session.incarnation = random_number();
    }
    for (const char *term : {"max_io_size", "inline_size", "queue_depth", "connections"}) {
        answer.fields[term] = answer.has("verdict") ? 0 : hello.number(term);
    }
    if (!answer.has("verdict")) {
        answer.fields["incarnation"] = session.incarnation;
        answer.fields["host"] = "ibtrs-peer";
    }
    connection.send({{"trailer"}, {{answer.with(welcome_)}}});
}

void Server::serve(Connection &connection, const Part &request, const Part &lies) {
    Slot &slot = session_of_.at(connection.number())->slots[request.number("slot")];
    if (turn_of(request) <= slot.latest) {
        return;
    }
    if (request.number("sequence") != slot.latest.first) {
        slot.write_status.reset();
    }
    slot.latest = turn_of(request);

    if (slot.write_status || request.number("operation") == cancel_operation) {
        reply(connection, request, {slot.write_status.value_or(0)}, lies);
    } else if (request.number("operation") == write_operation && is_registered(request)) {
        connection.carrier().read(
            remote_of(request), request.number("size"),
            [this, &connection, &slot, request, lies](const Completion &completion) {
                connection.reporting_failure()(completion);
                if (completion.status == IBV_WC_SUCCESS && slot.latest == turn_of(request)) {
                    run(connection, request, completion.data, lies);
                }
            });
    } else {
        run(connection, request, request.has("payload") ? request.bytes("payload") : "", lies);
    }
}

void Server::run(Connection &connection, const Part &request, std::string_view data,
                 const Part &lies) {
    Session &session = *session_of_.at(connection.number());
    Part header = decode_block_header(request.bytes("header"));
    if (!connection.knows_additions()) {
        header.fields.erase("host_id");
    }
    const Outcome outcome = disk.run(header, data, session.handles);
    if (request.number("operation") == write_operation) {
        session.slots[request.number("slot")].write_status = outcome.status;
    }
    reply(connection, request, outcome, lies);
}

void Server::reply(Connection &connection, const Part &request, const Outcome &outcome,
                   const Part &lies) const {
    Part trailer{"trailer"};
    Part answer{"reply", {{"status", outcome.status}, {"size", outcome.data.size()}}};
    for (const char *field : {"slot", "sequence", "attempt"}) {
        answer.fields[field] = request.number(field);
    }
    if (!is_registered(request)) {
        answer.fields["payload"] = outcome.data;
    } else {
        if (!outcome.data.empty()) {
            connection.carrier().write(remote_of(request), outcome.data,
                                       connection.reporting_failure(), {});
        }
        if (invalidate_) {
            trailer.fields["invalidate"] = request.number("key");
        }
    }
    connection.send({trailer, {{answer.with(lies)}}});
}

} // namespace peer
