// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "calls.h"

namespace ibtrs::csi {

class Identity final : public v1::Identity::Service {
    Status GetPluginInfo(Call *, const v1::GetPluginInfoRequest *,
                         v1::GetPluginInfoResponse *reply) override;
    Status GetPluginCapabilities(Call *, const v1::GetPluginCapabilitiesRequest *,
                                 v1::GetPluginCapabilitiesResponse *reply) override;
    Status Probe(Call *, const v1::ProbeRequest *, v1::ProbeResponse *reply) override;
};

} // namespace ibtrs::csi
