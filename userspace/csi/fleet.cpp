// SPDX-License-Identifier: GPL-2.0
#include "fleet.h"

#include "capability.h"

#include <fmt/format.h>
#include <grpcpp/create_channel.h>

#include <condition_variable>
#include <thread>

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

const pb::Holding &Findings::best_informed() const {
    std::vector<const pb::Holding *> informed;
    for (const std::string &server : holders()) {
        if (volume_on(server)->mirror_role() != "unknown") {
            informed.push_back(volume_on(server));
        }
    }
    if (!is_majority(informed.size(), Id::of(*newest).servers.size())) {
        throw Refusal(Code::UNAVAILABLE, "too few servers can tell which copy is current");
    }
    return *std::ranges::max(informed, {}, &pb::Holding::mirror_stamp);
}

Servers Findings::current_servers() const {
    const auto &servers = best_informed().current_servers();
    // Until a mirror has been made, its data is on its first leg.
    return servers.empty() ? Servers{newest->members(0).server()}
                           : Servers(servers.begin(), servers.end());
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

bool contains(const Servers &servers, const std::string &server) {
    return std::ranges::count(servers, server) > 0;
}

Enough all_of(Servers needed, std::size_t least) {
    return [needed = std::move(needed), least](const Servers &done) {
        return done.size() >= least && std::ranges::all_of(needed, std::bind_front(contains, done));
    };
}

Fleet::Fleet(const std::map<std::string, std::string> &addresses,
             const std::shared_ptr<grpc::ChannelCredentials> &credentials) {
    for (const auto &[name, address] : addresses) {
        names_.push_back(name);
        agents_[name] = pb::Agent::NewStub(
            grpc::CreateCustomChannel(address, credentials, channel_arguments()));
    }
}

Fleet::Failures Fleet::ask(const Servers &servers, std::chrono::seconds patience,
                           const Enough &enough, const Question &question) const {
    std::map<std::string, grpc::ClientContext> contexts;
    std::mutex mutex;
    std::condition_variable answered;
    Servers done;
    Failures failures;
    const auto ask_one = [&](const std::string &server, grpc::ClientContext *context) {
        context->set_deadline(std::chrono::system_clock::now() + patience);
        const Status status =
            knows(server) ? question(server, *agents_.at(server), *context)
                          : Status(Code::UNAVAILABLE, "the controller has no such --server");
        const std::scoped_lock lock(mutex);
        if (status.ok()) {
            done.push_back(server);
        } else {
            failures.emplace(server, status);
        }
        answered.notify_one();
    };
    std::vector<std::jthread> threads;
    for (const std::string &server : servers) {
        threads.emplace_back(ask_one, server, &contexts[server]);
    }
    const auto have_all = [&] { return done.size() + failures.size() == servers.size(); };
    std::unique_lock lock(mutex);
    answered.wait(lock, [&] { return have_all() || enough(done); });
    const bool is_over = answered.wait_for(lock, look_patience, have_all);
    lock.unlock();
    for (auto &[server, context] : contexts) {
        if (!is_over) {
            context.TryCancel();
        }
    }
    threads.clear();
    return failures;
}

void Fleet::change(const Servers &servers, const Enough &enough, const Question &question) const {
    const Failures failures = ask(servers, change_patience, enough, question);
    Servers done = servers;
    std::erase_if(done, [&](const std::string &server) { return failures.contains(server); });
    // What a server lacks or refuses is no fault of the caller's request.
    Code code = Code::UNAVAILABLE;
    std::string message = "too few servers have done it";
    for (const auto &[server, status] : failures) {
        const bool may_pass = status.error_code() == Code::UNAVAILABLE ||
                              status.error_code() == Code::DEADLINE_EXCEEDED ||
                              status.error_code() == Code::ABORTED ||
                              status.error_code() == Code::CANCELLED;
        code = may_pass ? code : Code::INTERNAL;
        message += fmt::format("; on {}: {}", server, status.error_message());
        if (enough(done)) {
            log(fmt::format("server {} has missed a change: {}", server, status.error_message()));
        }
    }
    if (!enough(done)) {
        throw Refusal(code, message);
    }
}

Survey Fleet::survey(const Servers &servers, const pb::LookRequest &request) const {
    Survey survey;
    for (const std::string &server : servers) {
        survey.views[server] = {};
    }
    const auto question = [&](const std::string &server, auto &agent, auto &context) {
        return agent.Look(&context, request, &survey.views.at(server));
    };
    for (const auto &[server, status] : ask(servers, look_patience, all_of(servers), question)) {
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

void Fleet::put(const Servers &servers, const Enough &enough, pb::PutRequest::Action action,
                const pb::Manifest &manifest, const std::string &origin) const {
    change(servers, enough, [&](const std::string &server, auto &agent, auto &context) {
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

void Fleet::remove(const Servers &servers, const Enough &enough, const std::string &name) const {
    change(servers, enough, [&](const std::string &, auto &agent, auto &context) {
        pb::RemoveRequest request;
        pb::Done done;
        request.set_name(name);
        return agent.Remove(&context, request, &done);
    });
}

} // namespace ibtrs::csi
