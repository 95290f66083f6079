// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "documents.h"
#include "ibtrs/volumes.h"
#include "names.h"

namespace ibtrs::csi {

/// Keeps the controller's manifests on a storage server, and brings one pool's volumes to them.
class Agent final : public pb::Agent::Service {
public:
    /// Loads the block server. Nodes are to reach it by `paths`.
    Agent(const System &system, std::string pool, const std::vector<std::string> &paths);

private:
    Status Look(Call *, const pb::LookRequest *request, pb::View *view) override;
    Status Put(Call *call, const pb::PutRequest *request, pb::Done *) override;
    Status Remove(Call *call, const pb::RemoveRequest *request, pb::Done *) override;

    void describe_pool(pb::View &view);
    void describe_volume(pb::Holding &holding) const;
    std::unique_lock<std::mutex> begin_change(const Call &call);
    bool is_in_pool(const std::string &name) const;
    /// The same, but it throws Refusal for what is not this agent's to touch.
    bool has_own(const std::string &name) const;
    void make(const pb::PutRequest &request) const;
    void grow(const pb::PutRequest &request) const;
    void update(const pb::Manifest &manifest) const;

    Control control_;
    Volumes volumes_;
    std::string pool_name_;
    std::vector<std::string> paths_;
    Documents files_;

    std::mutex changes_; ///< also guards libdevmapper, which has global state
    std::mutex mutex_;   ///< for the rest; a change may read the manifests without it
    std::map<std::string, pb::Manifest> manifests_;
    Pool pool_;
};

} // namespace ibtrs::csi
