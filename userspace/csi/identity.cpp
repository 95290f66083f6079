// SPDX-License-Identifier: GPL-2.0
#include "identity.h"

namespace ibtrs::csi {

Status Identity::GetPluginInfo(Call *, const v1::GetPluginInfoRequest *,
                               v1::GetPluginInfoResponse *reply) {
    reply->set_name("csi.ibtrs");
    reply->set_vendor_version(IBTRS_VERSION);
    return Status::OK;
}

Status Identity::GetPluginCapabilities(Call *, const v1::GetPluginCapabilitiesRequest *,
                                       v1::GetPluginCapabilitiesResponse *reply) {
    using Plugin = v1::PluginCapability;
    reply->add_capabilities()->mutable_service()->set_type(Plugin::Service::CONTROLLER_SERVICE);
    reply->add_capabilities()->mutable_volume_expansion()->set_type(
        Plugin::VolumeExpansion::ONLINE);
    return Status::OK;
}

/// A restart would cure nothing that a server or a module lacks, so only the calls report that.
Status Identity::Probe(Call *, const v1::ProbeRequest *, v1::ProbeResponse *reply) {
    reply->mutable_ready()->set_value(true);
    return Status::OK;
}

} // namespace ibtrs::csi
