// SPDX-License-Identifier: GPL-2.0
#include "controller.h"

#include "documents.h"

#include <fmt/format.h>

namespace ibtrs::csi {
namespace {

using namespace std::chrono_literals;

/// Longer than a controller can take to make a volume, in case a second one is running.
constexpr std::chrono::nanoseconds abandoned_after = 20min;

Servers laggards_in(const Findings &findings) {
    Servers servers = findings.holders();
    std::erase_if(servers, [&](const std::string &server) {
        return findings.volume_on(server)->manifest().revision() == findings.newest->revision();
    });
    return findings.newest->is_ready() ? servers : Servers{};
}

bool is_abandoned(const Survey &survey, const Findings &findings) {
    return is_void(survey, findings) &&
           now_ns() - findings.newest->revision() > abandoned_after.count();
}

} // namespace

std::int64_t now_ns() {
    return std::chrono::system_clock::now().time_since_epoch() / 1ns;
}

void revise(pb::Manifest &manifest) {
    manifest.set_revision(std::max(manifest.revision() + 1, now_ns()));
}

bool is_void(const Survey &survey, const Findings &findings) {
    const auto has_answered = [&](const std::string &server) {
        return survey.views.contains(server);
    };
    const auto is_in_use = [](const auto &entry) {
        return entry.second->has_volume() && entry.second->manifest().is_ready();
    };
    return std::ranges::all_of(Id::of(*findings.newest).servers, has_answered) &&
           std::ranges::none_of(findings.holdings, is_in_use);
}

Findings Controller::read(const Id &id, Survey &survey) const {
    survey = fleet_.look(id.servers, id.name);
    survey.require(is_majority(survey.views.size(), id.servers.size()), "find " + id.name);
    const Findings findings = findings_in(survey)[id.name];
    const bool exists =
        findings.newest != nullptr && findings.newest->is_ready() && Id::of(*findings.newest) == id;
    return exists ? findings : Findings{};
}

Findings Controller::read_existing(const Id &id, Survey &survey) const {
    Findings findings = read(id, survey);
    if (findings.holders().empty()) {
        throw no_such(id.text());
    }
    // A server that has lost the volume has also forgotten who may use it.
    survey.require(is_majority(findings.holders().size(), id.servers.size()),
                   "speak for " + id.name);
    return findings;
}

void Controller::update(const Findings &findings, pb::Manifest &manifest) const {
    // A lone current leg goes on without the others, so a fence must include one.
    const Servers current = findings.best_informed().mirror_stamp() != 0
                                ? findings.current_servers()
                                : findings.holders();
    const auto enough = [&](const Servers &done) {
        return is_majority(done.size(), Id::of(manifest).servers.size()) &&
               std::ranges::find_first_of(done, current) != done.end();
    };
    if (!enough(findings.holders())) {
        throw Refusal(
            Code::UNAVAILABLE,
            fmt::format("its current copy is on {}, whose agent does not answer", current.front()));
    }
    revise(manifest);
    fleet_.put(findings.holders(), enough, pb::PutRequest::UPDATE, manifest);
}

Status Controller::ControllerGetCapabilities(Call *, const v1::ControllerGetCapabilitiesRequest *,
                                             v1::ControllerGetCapabilitiesResponse *reply) {
    // csi.proto names only those that it has.
    using Rpc = v1::ControllerServiceCapability::RPC;
    for (int type = Rpc::UNKNOWN + 1; type <= Rpc::Type_MAX; ++type) {
        reply->add_capabilities()->mutable_rpc()->set_type(static_cast<Rpc::Type>(type));
    }
    return Status::OK;
}

Status Controller::ValidateVolumeCapabilities(Call *,
                                              const v1::ValidateVolumeCapabilitiesRequest *request,
                                              v1::ValidateVolumeCapabilitiesResponse *reply) {
    return answer(__func__, request->volume_id(), [&] {
        require(!request->volume_id().empty(), "volume_id");
        require(!request->volume_capabilities().empty(), "volume_capabilities");
        Survey survey;
        const pb::Settings &settings =
            read_existing(Id::existing(Kind::volume, request->volume_id()), survey)
                .newest->settings();
        if (const auto objection =
                objection_to(request->volume_capabilities(), settings.copies())) {
            reply->set_message(*objection);
        } else if (!request->parameters().empty() &&
                   !are_equal(StorageClass::parse(request->parameters()).settings, settings)) {
            reply->set_message("the volume was made with other parameters");
        } else {
            *reply->mutable_confirmed()->mutable_volume_capabilities() =
                request->volume_capabilities();
            *reply->mutable_confirmed()->mutable_parameters() = request->parameters();
        }
    });
}

Status Controller::ControllerExpandVolume(Call *, const v1::ControllerExpandVolumeRequest *request,
                                          v1::ControllerExpandVolumeResponse *reply) {
    return answer_change(__func__, request->volume_id(), [&] {
        require(!request->volume_id().empty(), "volume_id");
        require(request->has_capacity_range(), "capacity_range");
        const Id id = Id::existing(Kind::volume, request->volume_id());
        const auto turn = turns_.take(id.name);
        Survey survey;
        const Findings findings = read_existing(id, survey);
        pb::Manifest manifest = *findings.newest;
        const int copies = manifest.settings().copies();
        if (const auto objection = request->has_volume_capability()
                                       ? objection_to(request->volume_capability(), copies)
                                       : std::nullopt) {
            throw Refusal(Code::INVALID_ARGUMENT, *objection);
        }
        survey.require(findings.holders() == id.servers, "grow every part of " + id.name);
        manifest.set_size_bytes(
            size_within(request->capacity_range(), copies, manifest.size_bytes()));
        manifest.set_required_bytes(
            std::max(manifest.required_bytes(), request->capacity_range().required_bytes()));
        fleet_.put(id.servers, all_of(id.servers), pb::PutRequest::GROW, manifest);
        update(findings, manifest);
        reply->set_capacity_bytes(manifest.size_bytes());
        reply->set_node_expansion_required(true);
    });
}

void Controller::tidy(const std::string &name) {
    const auto turn = turns_.take(name);
    const Survey survey = fleet_.look(fleet_.all(), name);
    const Findings findings = findings_in(survey)[name];
    if (findings.newest != nullptr && is_abandoned(survey, findings)) {
        erase(survey, Id::of(*findings.newest).servers, name);
    } else if (findings.newest != nullptr) {
        fleet_.put(laggards_in(findings), all_of({}), pb::PutRequest::UPDATE, *findings.newest);
    }
}

void Controller::tidy() {
    const Survey survey = fleet_.look_at_all();
    for (const std::string &server : fleet_.all()) {
        if (survey.silent.contains(server) != silent_.contains(server)) {
            log(fmt::format("server {} {}", server,
                            silent_.contains(server)
                                ? "is back"
                                : "does not answer: " + survey.silent.at(server)));
        }
    }
    silent_ = survey.silent;
    for (const auto &entry : findings_in(survey)) {
        if (is_abandoned(survey, entry.second) || !laggards_in(entry.second).empty()) {
            answer("tidying", entry.first, [&] { tidy(entry.first); });
        }
    }
}

} // namespace ibtrs::csi
