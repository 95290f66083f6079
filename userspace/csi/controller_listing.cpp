// SPDX-License-Identifier: GPL-2.0
#include "controller.h"

#include <fmt/format.h>
#include <google/protobuf/util/time_util.h>

namespace ibtrs::csi {
namespace {

std::string trouble_on(const std::string &server, const Survey &survey, const Findings &findings) {
    const pb::Holding *holding = findings.volume_on(server);
    if (!survey.views.contains(server)) {
        return "its agent does not answer";
    }
    if (holding == nullptr) {
        return "the volume is missing";
    }
    if (holding->mirror_role() == "stale") {
        return "its copy is not current";
    }
    return holding->trouble().empty() ? survey.views.at(server).trouble() : holding->trouble();
}

/// Two calls have the same fields for this, in types of their own.
void describe(const Survey &survey, const Findings &findings, auto &entry) {
    const pb::Manifest &manifest = *findings.newest;
    *entry.mutable_volume() = volume_of(manifest);
    for (const pb::Publication &publication : manifest.publications()) {
        entry.mutable_status()->add_published_node_ids(
            node_id(publication.node(), publication.key()));
    }
    std::vector<std::string> troubles;
    for (const std::string &server : Id::of(manifest).servers) {
        if (const std::string trouble = trouble_on(server, survey, findings); !trouble.empty()) {
            troubles.push_back(fmt::format("on {}, {}", server, trouble));
        }
    }
    v1::VolumeCondition &condition = *entry.mutable_status()->mutable_volume_condition();
    condition.set_abnormal(!troubles.empty());
    condition.set_message(troubles.empty() ? "its servers are well"
                                           : fmt::to_string(fmt::join(troubles, "; ")));
}

/// A token is the name of the first entry that did not fit.
void list_page(const Fleet &fleet, Kind kind, const auto &request, auto &reply,
               const auto &is_wanted, const auto &add) {
    if (request.max_entries() < 0) {
        throw Refusal(Code::INVALID_ARGUMENT, "max_entries is negative");
    }
    if (!request.starting_token().empty() && kind_of(request.starting_token()) != kind) {
        throw Refusal(Code::ABORTED, "starting_token is not from this driver");
    }
    const Survey survey = fleet.look_at_all();
    survey.require(survey.silent.empty() || is_majority(survey.views.size(), fleet.all().size()),
                   "list everything");
    for (const auto &[name, findings] : findings_in(survey)) {
        if (name < request.starting_token() || kind_of(name) != kind ||
            !findings.newest->is_ready() || is_void(survey, findings) ||
            !is_wanted(*findings.newest)) {
            continue;
        }
        if (request.max_entries() > 0 && reply.entries_size() == request.max_entries()) {
            reply.set_next_token(name);
            return;
        }
        add(survey, findings, *reply.add_entries());
    }
}

} // namespace

v1::Volume volume_of(const pb::Manifest &manifest) {
    v1::Volume volume;
    volume.set_volume_id(Id::of(manifest).text());
    volume.set_capacity_bytes(manifest.size_bytes());
    if (Id::parse(Kind::snapshot, manifest.source())) {
        volume.mutable_content_source()->mutable_snapshot()->set_snapshot_id(manifest.source());
    } else if (!manifest.source().empty()) {
        volume.mutable_content_source()->mutable_volume()->set_volume_id(manifest.source());
    }
    return volume;
}

v1::Snapshot snapshot_of(const pb::Manifest &manifest) {
    v1::Snapshot snapshot;
    snapshot.set_snapshot_id(Id::of(manifest).text());
    snapshot.set_source_volume_id(manifest.source());
    // Kubernetes restores it only to a claim that asks for at least this.
    snapshot.set_size_bytes(manifest.required_bytes() != 0 ? manifest.required_bytes()
                                                           : manifest.size_bytes());
    snapshot.set_ready_to_use(true);
    *snapshot.mutable_creation_time() =
        google::protobuf::util::TimeUtil::NanosecondsToTimestamp(manifest.created_ns());
    return snapshot;
}

Status Controller::GetCapacity(Call *, const v1::GetCapacityRequest *request,
                               v1::GetCapacityResponse *reply) {
    return answer(__func__, "", [&] {
        const StorageClass wanted = StorageClass::parse(request->parameters());
        // Kubernetes sends a capability with no mode, which stands for any.
        const auto is_refused = [&](const Capability &capability) {
            return objection_to(capability, wanted.settings.copies()).has_value();
        };
        if (std::ranges::none_of(request->volume_capabilities(), is_refused)) {
            reply->set_available_capacity(wanted.capacity(fleet_.look(fleet_.all(), "")));
        }
    });
}

Status Controller::ControllerGetVolume(Call *, const v1::ControllerGetVolumeRequest *request,
                                       v1::ControllerGetVolumeResponse *reply) {
    return answer(__func__, request->volume_id(), [&] {
        require(!request->volume_id().empty(), "volume_id");
        Survey survey;
        const Findings findings =
            read_existing(Id::existing(Kind::volume, request->volume_id()), survey);
        describe(survey, findings, *reply);
    });
}

Status Controller::ListVolumes(Call *, const v1::ListVolumesRequest *request,
                               v1::ListVolumesResponse *reply) {
    return answer(__func__, request->starting_token(), [&] {
        list_page(
            fleet_, Kind::volume, *request, *reply, [](const pb::Manifest &) { return true; },
            describe<v1::ListVolumesResponse::Entry>);
    });
}

Status Controller::ListSnapshots(Call *, const v1::ListSnapshotsRequest *request,
                                 v1::ListSnapshotsResponse *reply) {
    const auto is_wanted = [&](const pb::Manifest &manifest) {
        return (request->snapshot_id().empty() ||
                request->snapshot_id() == Id::of(manifest).text()) &&
               (request->source_volume_id().empty() ||
                request->source_volume_id() == manifest.source());
    };
    const auto add = [](const Survey &, const Findings &findings, auto &entry) {
        *entry.mutable_snapshot() = snapshot_of(*findings.newest);
    };
    return answer(__func__, request->starting_token(),
                  [&] { list_page(fleet_, Kind::snapshot, *request, *reply, is_wanted, add); });
}

} // namespace ibtrs::csi
