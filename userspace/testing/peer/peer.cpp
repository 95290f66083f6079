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

Carrier::Done reporting_transfer(const Connection &connection, bool with_data) {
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
    case RDMA_CM_EVENT_REJECTED:
        connection.rejected(private_data);
        break;
    case RDMA_CM_EVENT_DISCONNECTED:
        connection.disconnected();
        break;
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        break;
    default:
        connection.report({{"closed", {{"why", rdma_event_str(event.event)}}}});
    }
}

void reporting_errors(const std::function<void()> &action) try {
    action();
} catch (const Violation &violation) {
    print({{"violation", {{"why", violation.what()}}}});
} catch (const std::system_error &error) {
    print({{"failed", {{"why", error.what()}}}});
}

} // namespace

Peer::Peer(bool tcp) {
    if (!tcp) {
        manager_ = own(rdma_create_event_channel(), "rdma_create_event_channel");
    }
}

void Peer::run() {
    for (bool goes_on = true; goes_on;) {
        std::vector<pollfd> watched;
        std::vector<std::function<void()>> handlers;
        const auto watch = [&](int descriptor, std::function<void()> handler) {
            watched.push_back({descriptor, POLLIN, 0});
            handlers.push_back(std::move(handler));
        };
        for (const auto &[number, connection] : connections_) {
            if (connection->has_carrier()) {
                Carrier &carrier = connection->carrier();
                watch(carrier.descriptor(), [&carrier] { carrier.poll(); });
            }
        }
        for (const int listener : tcp_listeners_) {
            watch(listener, [this, listener] {
                auto stream = std::make_unique<Stream>(listener);
                const Bytes private_data = stream->take_connect();
                handle_connect_request({nullptr, std::move(stream)}, private_data);
            });
        }
        if (manager_) {
            watch(manager_->fd, [this] { handle_manager_event(); });
        }
        // Last, because a command may free a connection.
        watch(STDIN_FILENO, [&] { goes_on = read_commands(); });
        check(::poll(watched.data(), watched.size(), -1) < 0 ? -1 : 0, "poll");
        for (std::size_t index = 0; index < watched.size(); ++index) {
            if (watched[index].revents != 0) {
                reporting_errors(handlers[index]);
            }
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
        connection.carrier().send(first.bytes("data"), first.find("invalidate"),
                                  connection.reporting_failure(), first.find("immediate"));
    } else if (first.name == "inject" && connection.stream() != nullptr) {
        connection.stream()->put_bytes(first.bytes("data"));
    } else if (first.name == "set") {
        connection.set(first);
    } else if (first.name == "expose") {
        const Remote remote = connection.carrier().expose(
            first.has("data") ? first.bytes("data") : Bytes(first.number("size"), '\0'),
            (first.number("readable") != 0 ? unsigned{IBV_ACCESS_REMOTE_READ} : 0) |
                (first.number("writable") != 0 ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0),
            connection.reporting_failure());
        return {"ok", {{"address", remote.address}, {"key", remote.key}}};
    } else if (first.name == "inspect") {
        return {"ok", {{"data", Bytes(connection.carrier().exposed(first.number("key")))}}};
    } else if (first.name == "read") {
        connection.carrier().read({first.number("address"), first.number("key")},
                                  first.number("size"), reporting_transfer(connection, true));
    } else if (first.name == "write") {
        connection.carrier().write({first.number("address"), first.number("key")},
                                   first.bytes("data"), reporting_transfer(connection, false),
                                   first.find("immediate"));
    } else if (first.name == "release") {
        server_.release(connection, first.number("held"), command.size() > 1 ? command[1] : Part{});
    } else if (first.name == "close") {
        if (connection.id() != nullptr) {
            rdma_disconnect(connection.id());
        }
        connections_.erase(connection.number());
    } else {
        throw std::invalid_argument("no such command for a connection: " + first.name);
    }
    return {"ok"};
}

Part Peer::listen(const Part &command) {
    Address address(command.bytes("address"), command.number("port"));
    if (!manager_) {
        tcp_listeners_.push_back(listen_on_tcp(address));
        return {"ok"};
    }
    auto id = make_id(*manager_);
    check(rdma_bind_addr(id.get(), address.get()), "rdma_bind_addr");
    check(rdma_listen(id.get(), 16), "rdma_listen");
    listeners_.push_back(std::move(id));
    return {"ok"};
}

Part Peer::connect(Part command) {
    Address source(command.take_bytes("source"), 0);
    const Number port = command.take("port", 1234);
    Address destination(command.take_bytes("destination"), port);
    End end;
    if (manager_) {
        end.id = make_id(*manager_);
        check(rdma_resolve_addr(end.id.get(), source.get(), destination.get(), resolve_limit_ms),
              "rdma_resolve_addr");
    } else {
        end.stream = std::make_unique<Stream>(source, destination);
    }
    auto &connection = add(std::move(end), std::move(command),
                           [](Connection &from, Part record) { from.report({std::move(record)}); });
    if (!manager_) {
        connection.connect();
    }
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

    if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
        handle_connect_request({Handle<rdma_cm_id>(event.id), nullptr}, private_data);
    } else if (event.id->context != nullptr) {
        follow(*static_cast<Connection *>(event.id->context), event, private_data);
    }
}

void Peer::handle_connect_request(End end, const Bytes &private_data) {
    const Part request = bare_answer_ ? Part{} : decode("connect", private_data);
    const Part event = Part{"connecting", {{"bytes", private_data}}}.with(request);
    Part greeting = bare_answer_ ? *bare_answer_ : server_.greeting(request);
    if (greeting.take("reject", greeting.find("verdict").value_or(0)) != 0) {
        const Bytes answer = bare_answer_ ? greeting.bytes("bare") : encode(greeting);
        print({event});
        const auto size = static_cast<std::uint8_t>(answer.size());
        end.id ? check(rdma_reject(end.id.get(), answer.data(), size), "rdma_reject")
               : end.stream->put(Pdu::reject, answer);
        return;
    }
    Connection &connection = add(std::move(end), greeting, [this](Connection &from, Part record) {
        server_.receive(from, std::move(record));
    });
    if (!bare_answer_) {
        server_.admit(connection, request);
    }
    connection.report({event});
    connection.accept(request);
}

Connection &Peer::add(End end, Part greeting, Connection::Receiver receiver) {
    auto &connection = connections_[++last_connection_];
    connection = std::make_unique<Connection>(last_connection_, std::move(end), std::move(greeting),
                                              std::move(receiver));
    return *connection;
}

} // namespace peer
