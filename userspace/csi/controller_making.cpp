// SPDX-License-Identifier: GPL-2.0
// Before anything is made, most of all servers note where it is to be. So a repeat finds whatever
// an earlier try has left, even while some of them are away.
#include "controller.h"

#include "documents.h"

#include <fmt/format.h>

namespace ibtrs::csi {

/// Where to copy a volume or a snapshot from.
struct Controller::Origin {
    pb::Manifest manifest;
    std::string server;
    std::uint64_t mirror_stamp = 0;
};

namespace {

std::optional<Id> source_in(const v1::CreateVolumeRequest &request) {
    const v1::VolumeContentSource &source = request.volume_content_source();
    if (!request.has_volume_content_source()) {
        return std::nullopt;
    }
    const std::string &id =
        source.has_snapshot() ? source.snapshot().snapshot_id() : source.volume().volume_id();
    require(!id.empty(), "volume_content_source's id");
    return Id::existing(source.has_snapshot() ? Kind::snapshot : Kind::volume, id);
}

StorageClass class_in(const v1::CreateVolumeRequest &request) {
    require(!request.name().empty(), "name");
    require(!request.volume_capabilities().empty(), "volume_capabilities");
    refuse_parameters(request.mutable_parameters());
    StorageClass wanted = StorageClass::parse(request.parameters());
    if (const auto objection =
            objection_to(request.volume_capabilities(), wanted.settings.copies())) {
        throw Refusal(Code::INVALID_ARGUMENT, *objection);
    }
    return wanted;
}

bool is_as_wanted(const pb::Manifest &made, const StorageClass &wanted, const Survey &survey) {
    return are_equal(made.settings(), wanted.settings) &&
           std::ranges::all_of(Id::of(made).servers, [&](const std::string &server) {
               return !survey.views.contains(server) ||
                      wanted.admits(server, survey.views.at(server));
           });
}

} // namespace

/// Removes what an earlier try has left unfinished. Asks all servers.
std::optional<pb::Manifest> Controller::find_made(const std::string &name, Survey &survey) const {
    if (fleet_.all().empty()) {
        throw Refusal(Code::FAILED_PRECONDITION,
                      "the controller has no servers. Give it --server.");
    }
    survey = fleet_.look(fleet_.all(), name);
    survey.require(is_majority(survey.views.size(), fleet_.all().size()), "make " + name);
    const Findings findings = findings_in(survey)[name];
    if (findings.newest == nullptr) {
        return std::nullopt;
    }
    if (is_void(survey, findings)) {
        erase(survey, Id::of(*findings.newest).servers, name);
        survey = fleet_.look(survey.answering(), name);
        return std::nullopt;
    }
    survey.require(findings.newest->is_ready() && !findings.holders().empty(),
                   "see what has become of " + name);
    // It may have been cut short at its very end.
    fleet_.put(survey.answering(), all_of({}, fleet_.majority()), pb::PutRequest::UPDATE,
               *findings.newest);
    return *findings.newest;
}

/// Of a mirror, only a leg that its latest membership calls current will do.
Controller::Origin Controller::find_origin(const Id &id) const {
    Survey survey;
    const Findings findings = read_existing(id, survey);
    for (const std::string &server : findings.current_servers()) {
        if (findings.volume_on(server) != nullptr) {
            return {*findings.newest, server, findings.best_informed().mirror_stamp()};
        }
    }
    throw Refusal(Code::UNAVAILABLE,
                  fmt::format("no server with a current copy of {} answers", id.name));
}

void Controller::make(const Survey &survey, pb::Manifest &manifest, const Origin *origin) const {
    manifest.set_version(document_version);
    manifest.set_source(origin != nullptr ? Id::of(origin->manifest).text() : "");
    revise(manifest);
    const Servers members = Id::of(manifest).servers;
    const Enough noted = all_of(members, fleet_.majority());
    try {
        fleet_.put(survey.answering(), noted, pb::PutRequest::NOTE, manifest);
        manifest.set_created_ns(now_ns());
        fleet_.put(members, all_of(members), pb::PutRequest::MAKE, manifest,
                   origin != nullptr ? origin->manifest.name() : "");
        if (origin != nullptr &&
            find_origin(Id::of(origin->manifest)).mirror_stamp != origin->mirror_stamp) {
            throw Refusal(Code::ABORTED, "the source's mirror changed while it was copied");
        }
    } catch (const Refusal &) {
        // The caller may not come back.
        answer("undoing", manifest.name(), [&] { erase(survey, members, manifest.name()); });
        throw;
    }
    manifest.set_is_ready(true);
    revise(manifest);
    fleet_.put(survey.answering(), noted, pb::PutRequest::NOTE, manifest);
}

/// Until every member is rid of it, the others' notes must stay.
void Controller::erase(const Survey &survey, const Servers &members,
                       const std::string &name) const {
    Servers others = survey.answering();
    std::erase_if(others, std::bind_front(contains, members));
    fleet_.remove(members, all_of(members), name);
    fleet_.remove(others, all_of({}), name);
}

Status Controller::CreateVolume(Call *, const v1::CreateVolumeRequest *request,
                                v1::CreateVolumeResponse *reply) {
    return answer_change(__func__, request->name(), [&] {
        const StorageClass wanted = class_in(*request);
        const int copies = wanted.settings.copies();
        const auto source = source_in(*request);
        pb::Manifest manifest;
        manifest.set_name(own_name(Kind::volume, request->name()));
        manifest.set_size_bytes(size_within(request->capacity_range(), copies, 0));
        manifest.set_required_bytes(request->capacity_range().required_bytes());
        *manifest.mutable_settings() = wanted.settings;
        for (const std::string &server : wanted.servers) {
            if (!fleet_.knows(server)) {
                throw Refusal(Code::INVALID_ARGUMENT, "the controller has no --server " + server);
            }
        }

        const auto turn = turns_.take(manifest.name());
        Survey survey;
        if (const auto made = find_made(manifest.name(), survey)) {
            if (!is_as_wanted(*made, wanted, survey) ||
                made->source() != (source ? source->text() : "") ||
                !is_within(request->capacity_range(), made->size_bytes())) {
                throw Refusal(Code::ALREADY_EXISTS,
                              "it exists, with another size, source or class");
            }
            *reply->mutable_volume() = volume_of(*made);
            return;
        }
        const auto origin = source ? std::optional(find_origin(*source)) : std::nullopt;
        if (origin) {
            if ((origin->manifest.settings().copies() > 1) != (copies > 1)) {
                throw Refusal(Code::INVALID_ARGUMENT,
                              "a volume and its source must both have one copy, or both several");
            }
            survey.require(survey.views.contains(origin->server), "reach the source");
            manifest.set_size_bytes(
                size_within(request->capacity_range(), copies, origin->manifest.size_bytes()));
        }
        const auto members = wanted.place(survey, origin ? origin->server : "");
        manifest.mutable_members()->Assign(members.begin(), members.end());
        make(survey, manifest, origin ? &*origin : nullptr);
        *reply->mutable_volume() = volume_of(manifest);
    });
}

Status Controller::CreateSnapshot(Call *, const v1::CreateSnapshotRequest *request,
                                  v1::CreateSnapshotResponse *reply) {
    return answer_change(__func__, request->name(), [&] {
        require(!request->name().empty(), "name");
        require(!request->source_volume_id().empty(), "source_volume_id");
        refuse_parameters(request->parameters());
        const Id source = Id::existing(Kind::volume, request->source_volume_id());
        const std::string name = own_name(Kind::snapshot, request->name());
        const auto turn = turns_.take(name);
        Survey survey;
        auto manifest = find_made(name, survey);
        if (manifest && manifest->source() != source.text()) {
            throw Refusal(Code::ALREADY_EXISTS, "it exists, and is of " + manifest->source());
        }
        if (!manifest) {
            const Origin origin = find_origin(source);
            survey.require(survey.views.contains(origin.server), "reach the source");
            if (const std::string &trouble = survey.views.at(origin.server).trouble();
                !trouble.empty()) {
                throw Refusal(Code::RESOURCE_EXHAUSTED,
                              fmt::format("on {}, {}", origin.server, trouble));
            }
            manifest.emplace().set_name(name);
            manifest->set_size_bytes(origin.manifest.size_bytes());
            manifest->set_required_bytes(origin.manifest.required_bytes());
            *manifest->mutable_settings() = origin.manifest.settings();
            manifest->add_members()->set_server(origin.server);
            make(survey, *manifest, &origin);
        }
        *reply->mutable_snapshot() = snapshot_of(*manifest);
    });
}

void Controller::remove(Kind kind, const std::string &id_text) {
    const auto id = Id::parse(kind, id_text);
    if (!id) {
        return;
    }
    // A server that the operator has taken off the list is gone for good.
    Servers members = id->servers;
    if (std::erase_if(members, [&](const std::string &server) { return !fleet_.knows(server); }) ==
        id->servers.size()) {
        throw Refusal(Code::FAILED_PRECONDITION,
                      "the controller has no --server " + id->servers.front());
    }
    const auto turn = turns_.take(id->name);
    const Survey survey = fleet_.look(fleet_.all(), id->name);
    survey.require(std::ranges::none_of(
                       members, [&](const auto &server) { return survey.silent.contains(server); }),
                   "remove every part of " + id->name);
    const pb::Manifest *manifest = findings_in(survey)[id->name].newest;
    if (manifest == nullptr || Id::of(*manifest) != id) {
        return;
    }
    if (!manifest->publications().empty()) {
        throw Refusal(Code::FAILED_PRECONDITION,
                      "it is published to " + manifest->publications(0).node());
    }
    // Whatever a crash leaves must not seem to be published.
    fleet_.put(survey.answering(), all_of(members), pb::PutRequest::NOTE, *manifest);
    erase(survey, members, id->name);
}

Status Controller::DeleteVolume(Call *, const v1::DeleteVolumeRequest *request,
                                v1::DeleteVolumeResponse *) {
    return answer_change(__func__, request->volume_id(), [&] {
        require(!request->volume_id().empty(), "volume_id");
        remove(Kind::volume, request->volume_id());
    });
}

Status Controller::DeleteSnapshot(Call *, const v1::DeleteSnapshotRequest *request,
                                  v1::DeleteSnapshotResponse *) {
    return answer_change(__func__, request->snapshot_id(), [&] {
        require(!request->snapshot_id().empty(), "snapshot_id");
        remove(Kind::snapshot, request->snapshot_id());
    });
}

} // namespace ibtrs::csi
