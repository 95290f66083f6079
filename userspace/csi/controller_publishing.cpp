// SPDX-License-Identifier: GPL-2.0
// An export admits only the keys of the nodes that its volume is published to. A mirror needs most
// of its members to go on, so changing most of them is enough to fence a node.
#include "controller.h"

#include "documents.h"
#include "ibtrs/keys.h"

#include <fmt/format.h>

namespace ibtrs::csi {
namespace {

pb::Publication publication_in(const v1::ControllerPublishVolumeRequest &request) {
    const Access::Mode mode = request.volume_capability().access_mode().mode();
    pb::Publication publication;
    publication.set_node(name_in_node_id(request.node_id()));
    publication.set_key(key_in_node_id(request.node_id()));
    publication.set_mode(mode);
    publication.set_is_block(request.volume_capability().has_block());
    publication.set_is_read_only(request.readonly() || only_reads(mode));
    return publication;
}

void add_publication(pb::Manifest &manifest, const pb::Publication &wanted) {
    for (pb::Publication &other : *manifest.mutable_publications()) {
        if (other.node() == wanted.node()) {
            other.set_key(wanted.key()); // the node may have rotated it
            if (!are_equal(other, wanted)) {
                throw Refusal(Code::ALREADY_EXISTS, "it is published to that node in another way");
            }
            return;
        }
    }
    for (const pb::Publication &other : manifest.publications()) {
        if (!is_multi_node(wanted.mode()) || other.mode() != wanted.mode()) {
            throw Refusal(Code::FAILED_PRECONDITION,
                          "it is published to " + node_id(other.node(), other.key()));
        }
        if (other.key() == wanted.key()) {
            throw Refusal(
                Code::FAILED_PRECONDITION,
                fmt::format("{} has the same key, so neither could be fenced", other.node()));
        }
    }
    if (std::cmp_greater_equal(manifest.publications_size(), max_allowed_keys)) {
        throw Refusal(Code::RESOURCE_EXHAUSTED,
                      fmt::format("a volume can be on {} nodes at most", max_allowed_keys));
    }
    *manifest.add_publications() = wanted;
}

} // namespace

Status Controller::ControllerPublishVolume(Call *,
                                           const v1::ControllerPublishVolumeRequest *request,
                                           v1::ControllerPublishVolumeResponse *reply) {
    return answer_change(__func__, request->volume_id(), [&] {
        require(!request->volume_id().empty(), "volume_id");
        require(!request->node_id().empty(), "node_id");
        require_whole(request->volume_capability());
        const Id id = Id::existing(Kind::volume, request->volume_id());
        const pb::Publication publication = publication_in(*request);
        const auto turn = turns_.take(id.name);
        Survey survey;
        const Findings findings = read_existing(id, survey);
        pb::Attachment attachment;
        pb::Manifest &manifest = *attachment.mutable_manifest() = *findings.newest;
        if (const auto objection =
                objection_to(request->volume_capability(), manifest.settings().copies())) {
            throw Refusal(Code::INVALID_ARGUMENT, *objection);
        }
        add_publication(manifest, publication);
        for (pb::Member &member : *manifest.mutable_members()) {
            if (findings.volume_on(member.server()) != nullptr) {
                *member.mutable_contact() =
                    contact_for(manifest.settings(), survey.views.at(member.server()).contact());
            }
        }
        update(findings, manifest);

        manifest.clear_publications();
        manifest.clear_revision();
        attachment.set_version(document_version);
        attachment.set_is_read_only(publication.is_read_only());
        (*reply->mutable_publish_context())["attachment"] = format_document(attachment);
    });
}

Status Controller::ControllerUnpublishVolume(Call *,
                                             const v1::ControllerUnpublishVolumeRequest *request,
                                             v1::ControllerUnpublishVolumeResponse *) {
    return answer_change(__func__, request->volume_id(), [&] {
        require(!request->volume_id().empty(), "volume_id");
        const auto id = Id::parse(Kind::volume, request->volume_id());
        if (!id) {
            return;
        }
        const auto turn = turns_.take(id->name);
        Survey survey;
        const Findings findings = read(*id, survey);
        if (findings.holders().empty()) {
            return;
        }
        survey.require(is_majority(findings.holders().size(), id->servers.size()),
                       "fence the node");
        pb::Manifest manifest = *findings.newest;
        auto &publications = *manifest.mutable_publications();
        const auto goes = [&](const pb::Publication &publication) {
            return request->node_id().empty() ||
                   publication.node() == name_in_node_id(request->node_id());
        };
        publications.erase(std::remove_if(publications.begin(), publications.end(), goes),
                           publications.end());
        // Even if nothing has gone, for a publication that was cut short may be on another server.
        update(findings, manifest);
    });
}

} // namespace ibtrs::csi
