// SPDX-License-Identifier: GPL-2.0
// A stage's file comes first and goes last, so a repeat finds whatever a crash has left.
#include "node.h"

#include "capability.h"
#include "file_system.h"
#include "ibtrs/reader.h"
#include "ibtrs/text.h"
#include "mounts.h"

#include <fmt/format.h>

namespace ibtrs::csi {
namespace {

/// Far longer than a server takes from its first export to its last.
constexpr std::chrono::minutes refusal_patience(2);

pb::Stage stage_in(const v1::NodeStageVolumeRequest &request) {
    const Capability &capability = request.volume_capability();
    pb::Stage stage;
    require(!request.volume_id().empty(), "volume_id");
    stage.set_version(document_version);
    stage.set_path(checked_path(request.staging_target_path(), "staging_target_path"));
    require_whole(capability);
    *stage.mutable_capability() = capability;
    MountOptions::parse(fmt::to_string(fmt::join(capability.mount().mount_flags(), ",")));
    const Id id = Id::existing(Kind::volume, request.volume_id());

    const auto text = request.publish_context().find("attachment");
    require(text != request.publish_context().end(), "publish_context");
    pb::Attachment &attachment = *stage.mutable_attachment();
    parse_document(text->second, "publish_context", attachment);
    if (Id::of(attachment.manifest()) != id) {
        throw Refusal(Code::INVALID_ARGUMENT, "publish_context is that of another volume");
    }
    if (const auto objection =
            objection_to(capability, attachment.manifest().settings().copies())) {
        throw Refusal(Code::FAILED_PRECONDITION, *objection);
    }
    attachment.set_is_read_only(attachment.is_read_only() ||
                                only_reads(capability.access_mode().mode()));
    return stage;
}

bool is_alike(const pb::Stage &one, const pb::Stage &other) {
    return one.path() == other.path() && are_equal(one.capability(), other.capability()) &&
           one.capability().has_block() == other.capability().has_block() &&
           one.attachment().is_read_only() == other.attachment().is_read_only() &&
           one.attachment().manifest().created_ns() == other.attachment().manifest().created_ns();
}

} // namespace

void Node::stage(const pb::Stage &stage) const {
    const std::string &name = stage.attachment().manifest().name();
    stages_.write(name, stage);
    const std::string node = Attachment(control_, stage).attach();
    if (stage.capability().has_block()) {
        return;
    }
    if (!mount_at(node, stage.path()) && is_mount_point(stage.path())) {
        throw Refusal(Code::FAILED_PRECONDITION,
                      "something else is mounted at " + in_quotes(stage.path()));
    }
    mount_file_system(name, node, stage.path(), stage.capability().mount(),
                      stage.attachment().is_read_only());
}

void Node::unstage(const pb::Stage &stage) const {
    const Attachment attachment(control_, stage);
    const std::string node = attachment.node().value_or("");
    // A mount of its node does not keep a disk open, and would lead to the next with its number.
    if (const auto targets = targets_of(stage, node); !targets.empty()) {
        throw Refusal(Code::FAILED_PRECONDITION, "it is still published at " + targets.front());
    }
    attachment.prepare_detach();
    if (mount_at(node, stage.path())) {
        unmount(stage.path());
    }
    attachment.detach();
    stages_.erase(stage.attachment().manifest().name());
}

Status Node::NodeStageVolume(Call *, const v1::NodeStageVolumeRequest *request,
                             v1::NodeStageVolumeResponse *) {
    return answer_change(__func__, request->volume_id(), [&] {
        const pb::Stage wanted = stage_in(*request);
        const std::string &name = wanted.attachment().manifest().name();
        const auto turn = turns_.take(name);
        pb::Stage present;
        bool is_staged = stages_.read(name, present);
        // This node has had it before, and was fenced.
        if (is_staged && Attachment(control_, present).is_lost()) {
            unstage(present);
            is_staged = false;
        }
        if (is_staged && !is_alike(present, wanted)) {
            throw Refusal(present.path() == wanted.path() ? Code::ALREADY_EXISTS
                                                          : Code::FAILED_PRECONDITION,
                          "it is staged in another way, at " + in_quotes(present.path()));
        }
        try {
            stage(wanted);
        } catch (const std::exception &) {
            // After a failure, Kubernetes may never ask to unstage it.
            if (!is_staged || mounts_of(Attachment(control_, wanted).node().value_or("")).empty()) {
                answer("undoing", name, [&] { unstage(wanted); });
            }
            throw;
        }
    });
}

Status Node::NodeUnstageVolume(Call *, const v1::NodeUnstageVolumeRequest *request,
                               v1::NodeUnstageVolumeResponse *) {
    return answer_change(__func__, request->volume_id(), [&] {
        require(!request->volume_id().empty(), "volume_id");
        const std::string path =
            checked_path(request->staging_target_path(), "staging_target_path");
        if (const auto id = Id::parse(Kind::volume, request->volume_id())) {
            const auto turn = turns_.take(id->name);
            if (const auto staged = find_stage(*id); staged && staged->path() == path) {
                unstage(*staged);
            }
        }
    });
}

void Node::tidy(const std::string &name) {
    const auto now = std::chrono::steady_clock::now();
    pb::Stage staged;
    const Attachment attachment(control_, staged);
    if (!stages_.read(name, staged) || staged.is_lost() || !attachment.node()) {
        return;
    }
    const auto is_lost = [&] {
        if (!attachment.is_refused()) {
            refused_since_.erase(name);
            return attachment.is_lost();
        }
        return attachment.is_lost() ||
               now - refused_since_.try_emplace(name, now).first->second > refusal_patience;
    };
    if (!is_lost()) {
        // Without its turn, since a server that is away holds up a map for seconds.
        attachment.map_missing();
        return;
    }
    const auto turn = turns_.take(name);
    if (stages_.read(name, staged) && is_lost()) {
        log(fmt::format("{} is lost to this node: {}", name, attachment.trouble().value_or("")));
        staged.set_is_lost(true);
        attachment.fail_io();
        stages_.write(name, staged);
    }
}

void Node::tidy() {
    const auto names = stages_.names();
    std::erase_if(refused_since_,
                  [&](const auto &entry) { return std::ranges::count(names, entry.first) == 0; });
    for (const std::string &name : names) {
        answer("tidying", name, [&] { tidy(name); });
    }
    for (const Device &device : Reader(control_.system().root).devices()) {
        if (!device.session.starts_with(csi_session_prefix) ||
            std::ranges::count(names, device.export_name) > 0) {
            continue;
        }
        answer("tidying", device.export_name, [&] {
            const auto turn = turns_.take(device.export_name);
            if (pb::Stage staged;
                !stages_.read(device.export_name, staged) && mounts_of(device.node).empty()) {
                control_.unmap(device, Force::no);
            }
        });
    }
}

} // namespace ibtrs::csi
