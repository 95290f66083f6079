// SPDX-License-Identifier: GPL-2.0
#include "fleet.h"

#include "capability.h"

#include <fmt/format.h>
#include <grpcpp/create_channel.h>

#include <future>

namespace ibtrs::csi {
namespace {

constexpr std::chrono::seconds look_patience(5);
/// An agent makes one change at a time, and many may be waiting.
constexpr std::chrono::seconds change_patience(300);

grpc::ChannelArguments channel_arguments() {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
    // So that a change does not wait out its patience on a server that has died.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    arguments.SetMaxReceiveMessageSize(-1);
    return arguments;
}

} // namespace

Servers Survey::answering() const {
    Servers servers;
    for (const auto &[server, view] : views) {
        servers.push_back(server);
    }
    return servers;
}

void Survey::require(bool is_enough, std::string_view purpose) const {
    if (is_enough) {
        return;
    }
    std::string message = fmt::format("too few servers are there to {}", purpose);
    for (const auto &[server, reason] : silent) {
        message += fmt::format("; {} does not answer: {}", server, reason);
    }
    throw Refusal(Code::UNAVAILABLE, message);
}

const pb::Holding *Findings::volume_on(const std::string &server) const {
    const auto found = holdings.find(server);
    return found != holdings.end() && found->second->has_volume() ? found->second : nullptr;
}

Servers Findings::holders() const {
    Servers servers = newest != nullptr ? Id::of(*newest).servers : Servers{};
    std::erase_if(servers, [&](const std::string &server) { return volume_on(server) == nullptr; });
    return servers;
}

std::map<std::string, Findings> findings_in(const Survey &survey) {
    std::map<std::string, Findings> all;
    for (const auto &[server, view] : survey.views) {
        for (const pb::Holding &holding : view.holdings()) {
            Findings &findings = all[holding.manifest().name()];
            findings.holdings[server] = &holding;
            if (findings.newest == nullptr ||
                holding.manifest().revision() > findings.newest->revision()) {
                findings.newest = &holding.manifest();
            }
        }
    }
    return all;
}

void require_done(const Failures &failures, std::size_t tolerated) {
    if (failures.size() > tolerated) {
        const auto &[server, status] = *failures.begin();
        // What a server lacks or refuses is no fault of the caller's request.
        const bool may_pass = status.error_code() == Code::UNAVAILABLE ||
                              status.error_code() == Code::DEADLINE_EXCEEDED ||
                              status.error_code() == Code::ABORTED;
        throw Refusal(may_pass ? Code::UNAVAILABLE : Code::INTERNAL,
                      fmt::format("server {}: {}", server, status.error_message()));
    }
}

Fleet::Fleet(const std::map<std::string, std::string> &addresses,
             const std::shared_ptr<grpc::ChannelCredentials> &credentials) {
    for (const auto &[name, address] : addresses) {
        names_.push_back(name);
        agents_[name] = pb::Agent::NewStub(
            grpc::CreateCustomChannel(address, credentials, channel_arguments()));
    }
}

Failures Fleet::ask(const Servers &servers, std::chrono::seconds patience,
                    const Question &question) const {
    const auto ask_one = [&](const std::string &server) {
        grpc::ClientContext context;
        context.set_deadline(std::chrono::system_clock::now() + patience);
        return knows(server) ? question(server, *agents_.at(server), context)
                             : Status(Code::UNAVAILABLE, "the controller has no such --server");
    };
    std::map<std::string, std::future<Status>> answers;
    for (const std::string &server : servers) {
        answers[server] = std::async(std::launch::async, ask_one, server);
    }
    Failures failures;
    for (auto &[server, answer] : answers) {
        if (const Status status = answer.get(); !status.ok()) {
            failures.emplace(server, status);
        }
    }
    return failures;
}

Survey Fleet::survey(const Servers &servers, const pb::LookRequest &request) const {
    Survey survey;
    for (const std::string &server : servers) {
        survey.views[server] = {};
    }
    const auto question = [&](const std::string &server, auto &agent, auto &context) {
        return agent.Look(&context, request, &survey.views.at(server));
    };
    for (const auto &[server, status] : ask(servers, look_patience, question)) {
        survey.views.erase(server);
        survey.silent[server] = status.error_message();
    }
    return survey;
}

Survey Fleet::look(const Servers &servers, const std::string &name) const {
    pb::LookRequest request;
    request.set_name(name);
    return survey(servers, request);
}

Survey Fleet::look_at_all() const {
    pb::LookRequest request;
    request.set_all(true);
    return survey(names_, request);
}

Failures Fleet::put(const Servers &servers, pb::PutRequest::Action action,
                    const pb::Manifest &manifest, const std::string &origin) const {
    return ask(
        servers, change_patience, [&](const std::string &server, auto &agent, auto &context) {
            pb::PutRequest request;
            pb::Done done;
            *request.mutable_manifest() = manifest;
            const auto member = std::ranges::find(manifest.members(), server, &pb::Member::server);
            if (member != manifest.members().end()) {
                request.set_action(action);
                request.set_size_bytes(size_on(*member, manifest));
                request.set_origin(member == manifest.members().begin() ? origin : "");
            }
            return agent.Put(&context, request, &done);
        });
}

Failures Fleet::remove(const Servers &servers, const std::string &name) const {
    return ask(servers, change_patience, [&](const std::string &, auto &agent, auto &context) {
        pb::RemoveRequest request;
        pb::Done done;
        request.set_name(name);
        return agent.Remove(&context, request, &done);
    });
}

} // namespace ibtrs::csi
