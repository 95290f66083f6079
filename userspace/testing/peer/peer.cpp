// SPDX-License-Identifier: GPL-2.0
#include "peer.h"

#include <array>
#include <system_error>

#include <poll.h>
#include <unistd.h>

#include "layouts.h"

namespace peer {
namespace {

constexpr int resolve_limit_ms = 30000;

Queues::Done reporting_transfer(const Connection &connection, bool with_data) {
    return [&connection, with_data](const Completion &completion) {
        connection.report({{"transferred",
                            {{"status", Number{completion.status}},
                             {"data", Bytes(with_data ? completion.data : "")}}}});
    };
}

void follow(Connection &connection, const rdma_cm_event &event, const Bytes &private_data) {
    switch (event.event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        check(rdma_resolve_route(connection.id(), resolve_limit_ms), "rdma_resolve_route");
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        connection.connect();
        break;
    case RDMA_CM_EVENT_ESTABLISHED:
        connection.established(private_data);
        break;
    case RDMA_CM_EVENT_REJECTED: {
        // InfiniBand pads private data with zeroes. Do the same for iWARP.
        const Part answer = decode("accept", private_data + Bytes(16, '\0'));
        connection.report({Part{"rejected", {{"bytes", private_data}}}.with(answer)});
        break;
    }
    case RDMA_CM_EVENT_DISCONNECTED:
        connection.disconnected();
        break;
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        break;
    default:
        connection.report({{"closed", {{"why", rdma_event_str(event.event)}}}});
    }
}

} // namespace

Peer::Peer() : manager_(own(rdma_create_event_channel(), "rdma_create_event_channel")) {}

void Peer::run() {
    for (;;) {
        std::vector<pollfd> watched{{STDIN_FILENO, POLLIN, 0}, {manager_->fd, POLLIN, 0}};
        std::vector<Connection *> polled;
        for (const auto &[number, connection] : connections_) {
            if (connection->has_queues()) {
                watched.push_back({connection->queues().descriptor(), POLLIN, 0});
                polled.push_back(connection.get());
            }
        }
        check(::poll(watched.data(), watched.size(), -1) < 0 ? -1 : 0, "poll");
        for (std::size_t index = 0; index < polled.size(); ++index) {
            if (watched[index + 2].revents != 0) {
                polled[index]->queues().poll();
            }
        }
        if (watched[1].revents != 0) {
            handle_manager_event();
        }
        if (watched[0].revents != 0 && !read_commands()) {
            return;
        }
    }
}

bool Peer::read_commands() {
    std::array<char, 65536> buffer;
    const auto size = ::read(STDIN_FILENO, buffer.data(), buffer.size());
    if (size <= 0) {
        return false;
    }
    input_.append(buffer.data(), static_cast<std::size_t>(size));
    for (std::size_t end = 0; (end = input_.find('\n')) != std::string::npos;) {
        try {
            print({execute(parse_line(std::string_view(input_).substr(0, end)))});
        } catch (const std::exception &error) {
            print({{"error", {{"why", error.what()}}}});
        }
        input_.erase(0, end + 1);
    }
    return true;
}

Part Peer::execute(Line command) {
    Part &first = command.front();
    if (first.has("connection")) {
        Connection &connection = *connections_.at(first.take("connection", 0));
        return execute_on(connection, std::move(command));
    }
    if (first.name == "listen") {
        return listen(first);
    }
    if (first.name == "connect") {
        return connect(first);
    }
    if (first.name == "disk") {
        return access_disk(first);
    }
    if (first.name == "decode") {
        const Part &wanted = command.at(1);
        return Part{"ok"}.with(decode(wanted.name, wanted.bytes("bytes")));
    }
    if (first.name == "behave") {
        server_.behave(std::move(command));
        return {"ok"};
    }
    if (first.name == "answer") {
        bare_answer_ = first;
        return {"ok"};
    }
    throw std::invalid_argument("no such command without a connection: " + first.name);
}

Part Peer::execute_on(Connection &connection, Line command) {
    const Part &first = command.front();
    if (first.name == "send") {
        connection.send(
            {Part{"trailer"}.with(first), group_records(command.begin() + 1, command.end())});
    } else if (first.name == "post") {
        connection.queues().send(first.bytes("data"), first.find("invalidate"),
                                 connection.reporting_failure(), first.find("immediate"));
    } else if (first.name == "set") {
        connection.set(first);
    } else if (first.name == "expose") {
        const Remote remote = connection.queues().expose(
            first.has("data") ? first.bytes("data") : Bytes(first.number("size"), '\0'),
            (first.number("readable") != 0 ? unsigned{IBV_ACCESS_REMOTE_READ} : 0) |
                (first.number("writable") != 0 ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0),
            connection.reporting_failure());
        return {"ok", {{"address", remote.address}, {"key", remote.key}}};
    } else if (first.name == "inspect") {
        return {"ok", {{"data", Bytes(connection.queues().exposed(first.number("key")))}}};
    } else if (first.name == "read") {
        connection.queues().read({first.number("address"), first.number("key")},
                                 first.number("size"), reporting_transfer(connection, true));
    } else if (first.name == "write") {
        connection.queues().write({first.number("address"), first.number("key")},
                                  first.bytes("data"), reporting_transfer(connection, false),
                                  first.find("immediate"));
    } else if (first.name == "release") {
        server_.release(connection, first.number("held"), command.size() > 1 ? command[1] : Part{});
    } else if (first.name == "close") {
        rdma_disconnect(connection.id());
        connections_.erase(connection.number());
    } else {
        throw std::invalid_argument("no such command for a connection: " + first.name);
    }
    return {"ok"};
}

Part Peer::listen(const Part &command) {
    auto id = make_id(*manager_);
    Address address(command.bytes("address"), command.number("port"));
    check(rdma_bind_addr(id.get(), address.get()), "rdma_bind_addr");
    check(rdma_listen(id.get(), 16), "rdma_listen");
    listeners_.push_back(std::move(id));
    return {"ok"};
}

Part Peer::connect(Part command) {
    Address source(command.take_bytes("source"), 0);
    const Number port = command.take("port", 1234);
    Address destination(command.take_bytes("destination"), port);
    auto id = make_id(*manager_);
    check(rdma_resolve_addr(id.get(), source.get(), destination.get(), resolve_limit_ms),
          "rdma_resolve_addr");
    const auto &connection =
        add(std::move(id), std::move(command),
            [](Connection &from, Part record) { from.report({std::move(record)}); });
    return {"ok", {{"connection", connection.number()}}};
}

Part Peer::access_disk(const Part &command) {
    Bytes &content = server_.disk.content;
    if (command.has("data")) {
        content.replace(command.number("offset"), command.bytes("data").size(),
                        command.bytes("data"));
        return {"ok"};
    }
    return {"ok", {{"data", content.substr(command.number("offset"), command.number("size"))}}};
}

void Peer::handle_manager_event() {
    rdma_cm_event *next = nullptr;
    check(rdma_get_cm_event(manager_.get(), &next), "rdma_get_cm_event");
    // An id cannot be destroyed while one of its events is held, so work on a copy.
    Handle<rdma_cm_event> held(next);
    const rdma_cm_event event = *held;
    const auto *data = static_cast<const char *>(event.param.conn.private_data);
    const Bytes private_data =
        data == nullptr ? "" : Bytes(data, event.param.conn.private_data_len);
    held.reset();

    try {
        if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
            handle_connect_request(Handle<rdma_cm_id>(event.id), private_data);
        } else if (event.id->context != nullptr) {
            follow(*static_cast<Connection *>(event.id->context), event, private_data);
        }
    } catch (const Violation &violation) {
        print({{"violation", {{"why", violation.what()}}}});
    } catch (const std::system_error &error) {
        print({{"failed", {{"why", error.what()}}}});
    }
}

void Peer::handle_connect_request(Handle<rdma_cm_id> id, const Bytes &private_data) {
    const Part request = bare_answer_ ? Part{} : decode("connect", private_data);
    const Part event = Part{"connecting", {{"bytes", private_data}}}.with(request);
    Part greeting = bare_answer_ ? *bare_answer_ : server_.greeting(request);
    if (greeting.take("reject", greeting.find("verdict").value_or(0)) != 0) {
        const Bytes answer = bare_answer_ ? greeting.bytes("bare") : encode(greeting);
        print({event});
        check(rdma_reject(id.get(), answer.data(), static_cast<std::uint8_t>(answer.size())),
              "rdma_reject");
        return;
    }
    Connection &connection = add(std::move(id), greeting, [this](Connection &from, Part record) {
        server_.receive(from, std::move(record));
    });
    if (!bare_answer_) {
        server_.admit(connection, request);
    }
    connection.report({event});
    connection.accept(request);
}

Connection &Peer::add(Handle<rdma_cm_id> id, Part greeting, Connection::Receiver receiver) {
    auto &connection = connections_[++last_connection_];
    connection = std::make_unique<Connection>(last_connection_, std::move(id), std::move(greeting),
                                              std::move(receiver));
    return *connection;
}

} // namespace peer
