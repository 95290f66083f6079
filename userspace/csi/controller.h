// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "capability.h"
#include "storage_class.h"

namespace ibtrs::csi {

/// It keeps nothing. A volume's members have its manifest, and a change needs most of them.
class Controller final : public v1::Controller::Service {
public:
    explicit Controller(Fleet fleet) : fleet_(std::move(fleet)) {}

    /// Tells servers what they have missed, and removes what was begun and never finished.
    void tidy();

private:
    // controller.cpp
    Status ControllerGetCapabilities(Call *, const v1::ControllerGetCapabilitiesRequest *,
                                     v1::ControllerGetCapabilitiesResponse *reply) override;
    Status ValidateVolumeCapabilities(Call *, const v1::ValidateVolumeCapabilitiesRequest *request,
                                      v1::ValidateVolumeCapabilitiesResponse *reply) override;
    Status ControllerExpandVolume(Call *, const v1::ControllerExpandVolumeRequest *request,
                                  v1::ControllerExpandVolumeResponse *reply) override;
    /// Its members' word. The findings are empty if it does not exist. Throws Refusal if too few
    /// answer.
    Findings read(const Id &id, Survey &survey) const;
    Findings read_existing(const Id &id, Survey &survey) const;
    /// Brings the members that have been found to the manifest. Throws Refusal unless most are.
    void update(const Findings &findings, pb::Manifest &manifest) const;
    void tidy(const std::string &name);

    // controller_making.cpp
    Status CreateVolume(Call *, const v1::CreateVolumeRequest *request,
                        v1::CreateVolumeResponse *reply) override;
    Status CreateSnapshot(Call *, const v1::CreateSnapshotRequest *request,
                          v1::CreateSnapshotResponse *reply) override;
    Status DeleteVolume(Call *, const v1::DeleteVolumeRequest *request,
                        v1::DeleteVolumeResponse *) override;
    Status DeleteSnapshot(Call *, const v1::DeleteSnapshotRequest *request,
                          v1::DeleteSnapshotResponse *) override;
    struct Origin;
    std::optional<pb::Manifest> find_made(const std::string &name, Survey &survey) const;
    Origin find_origin(const Id &id) const;
    void make(const Survey &survey, pb::Manifest &manifest, const Origin *origin) const;
    void erase(const Survey &survey, const Servers &members, const std::string &name) const;
    void remove(Kind kind, const std::string &id_text);

    // controller_publishing.cpp
    Status ControllerPublishVolume(Call *, const v1::ControllerPublishVolumeRequest *request,
                                   v1::ControllerPublishVolumeResponse *reply) override;
    Status ControllerUnpublishVolume(Call *, const v1::ControllerUnpublishVolumeRequest *request,
                                     v1::ControllerUnpublishVolumeResponse *) override;

    // controller_listing.cpp
    Status GetCapacity(Call *, const v1::GetCapacityRequest *request,
                       v1::GetCapacityResponse *reply) override;
    Status ControllerGetVolume(Call *, const v1::ControllerGetVolumeRequest *request,
                               v1::ControllerGetVolumeResponse *reply) override;
    Status ListVolumes(Call *, const v1::ListVolumesRequest *request,
                       v1::ListVolumesResponse *reply) override;
    Status ListSnapshots(Call *, const v1::ListSnapshotsRequest *request,
                         v1::ListSnapshotsResponse *reply) override;

    Fleet fleet_;
    Turns turns_;
    std::map<std::string, std::string> silent_; ///< as tidy() has last found them
};

std::int64_t now_ns();
/// Gives it a revision above any that a controller has used, even one that reached few servers.
void revise(pb::Manifest &manifest);
/// Whether each of its members has answered, and none has a volume that a caller may know of.
bool is_void(const Survey &survey, const Findings &findings);

v1::Volume volume_of(const pb::Manifest &manifest);
v1::Snapshot snapshot_of(const pb::Manifest &manifest);

} // namespace ibtrs::csi
