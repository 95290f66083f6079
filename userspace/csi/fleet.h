// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "names.h"

#include <grpcpp/security/credentials.h>

#include <map>

// The servers' agents, which the controller asks side by side.

namespace ibtrs::csi {

using Servers = std::vector<std::string>;

/// What some servers have said.
struct Survey {
    std::map<std::string, pb::View> views;
    std::map<std::string, std::string> silent; ///< each with the reason

    Servers answering() const;
    /// Throws Refusal, which names those that are silent, unless `is_enough`.
    void require(bool is_enough, std::string_view purpose) const;
};

/// What the servers of a survey have of one volume or snapshot. It points into the survey.
struct Findings {
    std::map<std::string, const pb::Holding *> holdings{};
    const pb::Manifest *newest = nullptr;

    /// Null unless that server has the logical volume itself.
    const pb::Holding *volume_on(const std::string &server) const;
    /// Those of its members that do.
    Servers holders() const;
    /// The holder with the latest word on its mirror. Throws Refusal if too few have any.
    const pb::Holding &best_informed() const;
    /// Those with every acknowledged write, by that word.
    Servers current_servers() const;
};

std::map<std::string, Findings> findings_in(const Survey &survey);

inline bool is_majority(std::size_t some, std::size_t all) {
    return 2 * some > all;
}

/// Whether it is enough that these servers have done something.
using Enough = std::function<bool(const Servers &done)>;
/// These, and at least that many in all.
Enough all_of(Servers needed, std::size_t least = 0);
bool contains(const Servers &servers, const std::string &server);

class Fleet {
public:
    /// `addresses` are by the servers' names.
    Fleet(const std::map<std::string, std::string> &addresses,
          const std::shared_ptr<grpc::ChannelCredentials> &credentials);

    const Servers &all() const { return names_; }
    std::size_t majority() const { return names_.size() / 2 + 1; }
    bool knows(const std::string &server) const { return agents_.contains(server); }

    Survey look(const Servers &servers, const std::string &name) const;
    Survey look_at_all() const;
    // These two throw Refusal unless enough succeed, and then give the others only a moment more.

    /// A server that is no member only notes the manifest. A copy is made on the first member.
    void put(const Servers &servers, const Enough &enough, pb::PutRequest::Action action,
             const pb::Manifest &manifest, const std::string &origin = "") const;
    void remove(const Servers &servers, const Enough &enough, const std::string &name) const;

private:
    using Question =
        std::function<Status(const std::string &server, pb::Agent::Stub &, grpc::ClientContext &)>;

    using Failures = std::map<std::string, Status>;

    void change(const Servers &servers, const Enough &enough, const Question &question) const;
    Failures ask(const Servers &servers, std::chrono::seconds patience, const Enough &enough,
                 const Question &question) const;
    Survey survey(const Servers &servers, const pb::LookRequest &request) const;

    Servers names_;
    std::map<std::string, std::unique_ptr<pb::Agent::Stub>> agents_;
};

} // namespace ibtrs::csi
