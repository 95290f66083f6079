// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "attachment.h"
#include "documents.h"
#include "names.h"

namespace ibtrs::csi {

/// It has a file for each staged volume, until the next boot. The kernel knows all the rest.
class Node final : public v1::Node::Service {
public:
    Node(const System &system, std::string name)
        : control_(system), name_(std::move(name)), stages_(system.run_folder + "/csi") {}

    /// Maps the members that mirrors lack, gives up what is lost, and unmaps what no volume needs.
    void tidy();

private:
    // node.cpp
    Status NodeGetCapabilities(Call *, const v1::NodeGetCapabilitiesRequest *,
                               v1::NodeGetCapabilitiesResponse *reply) override;
    Status NodeGetInfo(Call *, const v1::NodeGetInfoRequest *,
                       v1::NodeGetInfoResponse *reply) override;
    Status NodePublishVolume(Call *, const v1::NodePublishVolumeRequest *request,
                             v1::NodePublishVolumeResponse *) override;
    Status NodeUnpublishVolume(Call *, const v1::NodeUnpublishVolumeRequest *request,
                               v1::NodeUnpublishVolumeResponse *) override;
    Status NodeGetVolumeStats(Call *, const v1::NodeGetVolumeStatsRequest *request,
                              v1::NodeGetVolumeStatsResponse *reply) override;
    Status NodeExpandVolume(Call *, const v1::NodeExpandVolumeRequest *request,
                            v1::NodeExpandVolumeResponse *reply) override;
    std::optional<pb::Stage> find_stage(const Id &id) const;
    /// Throws Refusal unless it is staged or published at that path.
    pb::Stage stage_at(const std::string &id, const std::string &path) const;

    // node_staging.cpp
    Status NodeStageVolume(Call *, const v1::NodeStageVolumeRequest *request,
                           v1::NodeStageVolumeResponse *) override;
    Status NodeUnstageVolume(Call *, const v1::NodeUnstageVolumeRequest *request,
                             v1::NodeUnstageVolumeResponse *) override;
    void stage(const pb::Stage &stage) const;
    void unstage(const pb::Stage &stage) const;
    void tidy(const std::string &name);

    Control control_;
    std::string name_;
    Documents stages_;
    Turns turns_;
    std::map<std::string, std::chrono::steady_clock::time_point> refused_since_; ///< tidy()'s own
};

/// Its mounts, but for the stage's own.
std::vector<std::string> targets_of(const pb::Stage &stage, const std::string &node);

} // namespace ibtrs::csi
