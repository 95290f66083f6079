// SPDX-License-Identifier: GPL-2.0
#include "node.h"

#include "capability.h"
#include "file_system.h"
#include "ibtrs/descriptor.h"
#include "ibtrs/text.h"
#include "mounts.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

namespace ibtrs::csi {
namespace {

void ask_device(const std::string &node, unsigned long request, void *argument) {
    const Descriptor device(::open(node.c_str(), O_RDONLY | O_CLOEXEC));
    if (!device || ::ioctl(device.get(), request, argument) != 0) {
        throw system_error(node, "asked", errno);
    }
}

/// A read-only mount does not keep anybody from writing to a device, so the device must refuse.
void set_device_access(const std::string &node, bool is_read_only, bool has_users) {
    int present = 0;
    int wanted = is_read_only ? 1 : 0;
    ask_device(node, BLKROGET, &present);
    if (present != wanted && has_users) {
        throw Refusal(Code::FAILED_PRECONDITION,
                      "one node cannot have a raw volume both read-only and writable");
    }
    ask_device(node, BLKROSET, &wanted);
}

void add_usage(v1::NodeGetVolumeStatsResponse &reply, v1::VolumeUsage::Unit unit,
               std::uint64_t total, std::uint64_t free, std::uint64_t available) {
    v1::VolumeUsage &usage = *reply.add_usage();
    usage.set_unit(unit);
    usage.set_total(static_cast<std::int64_t>(total));
    usage.set_used(static_cast<std::int64_t>(total - free));
    usage.set_available(static_cast<std::int64_t>(available));
}

/// Returns what is wrong with it, if anything.
std::optional<std::string> measure_file_system(const std::string &node, const pb::Stage &stage,
                                               const std::string &path,
                                               v1::NodeGetVolumeStatsResponse &reply) {
    struct statvfs counts {};
    if (::statvfs(path.c_str(), &counts) != 0) {
        return system_error("its file system", "examined", errno).what();
    }
    add_usage(reply, v1::VolumeUsage::BYTES, counts.f_blocks * counts.f_frsize,
              counts.f_bfree * counts.f_frsize, counts.f_bavail * counts.f_frsize);
    add_usage(reply, v1::VolumeUsage::INODES, counts.f_files, counts.f_ffree, counts.f_favail);
    const Mount staged = mount_at(node, stage.path()).value_or(Mount{});
    return staged.turned_read_only && !staged.is_read_only
               ? std::optional("its file system has turned read-only. See dmesg on the node.")
               : std::nullopt;
}

} // namespace

std::vector<std::string> targets_of(const pb::Stage &stage, const std::string &node) {
    std::vector<std::string> paths;
    for (const Mount &mount : mounts_of(node)) {
        if (mount.path != stage.path()) {
            paths.push_back(mount.path);
        }
    }
    return paths;
}

std::optional<pb::Stage> Node::find_stage(const Id &id) const {
    pb::Stage stage;
    const bool is_staged =
        stages_.read(id.name, stage) && Id::of(stage.attachment().manifest()) == id;
    return is_staged ? std::optional(std::move(stage)) : std::nullopt;
}

pb::Stage Node::stage_at(const std::string &id, const std::string &path) const {
    const auto stage = find_stage(Id::existing(Kind::volume, id));
    const std::string place =
        stage && path.starts_with('/') ? checked_path(path, "volume_path") : "";
    if (!stage || (place != stage->path() &&
                   !mount_at(Attachment(control_, *stage).node().value_or(""), place))) {
        throw Refusal(Code::NOT_FOUND,
                      fmt::format("{} is not at {}", in_quotes(id), in_quotes(path)));
    }
    return *stage;
}

Status Node::NodeGetCapabilities(Call *, const v1::NodeGetCapabilitiesRequest *,
                                 v1::NodeGetCapabilitiesResponse *reply) {
    // csi.proto names only those that it has.
    using Rpc = v1::NodeServiceCapability::RPC;
    for (int type = Rpc::UNKNOWN + 1; type <= Rpc::Type_MAX; ++type) {
        reply->add_capabilities()->mutable_rpc()->set_type(static_cast<Rpc::Type>(type));
    }
    return Status::OK;
}

Status Node::NodeGetInfo(Call *, const v1::NodeGetInfoRequest *, v1::NodeGetInfoResponse *reply) {
    return answer(__func__, name_, [&] {
        make_host_key(control_.system(), WhichKey::current);
        reply->set_node_id(node_id(name_, read_host_keys(control_.system()).current.value_or("")));
    });
}

Status Node::NodePublishVolume(Call *, const v1::NodePublishVolumeRequest *request,
                               v1::NodePublishVolumeResponse *) {
    return answer_change(__func__, request->volume_id(), [&] {
        const Capability &capability = request->volume_capability();
        const Access::Mode mode = capability.access_mode().mode();
        require(!request->volume_id().empty(), "volume_id");
        const std::string target = checked_path(request->target_path(), "target_path");
        require_whole(capability);
        if (request->staging_target_path().empty()) {
            throw Refusal(Code::FAILED_PRECONDITION, "staging_target_path is missing");
        }
        const std::string staging =
            checked_path(request->staging_target_path(), "staging_target_path");
        const Id id = Id::existing(Kind::volume, request->volume_id());
        const auto turn = turns_.take(id.name);
        const pb::Stage stage = find_stage(id).value_or(pb::Stage{});
        const std::string node =
            stage.path() == staging ? Attachment(control_, stage).node().value_or("") : "";
        const auto staged = mount_at(node, staging);
        if (node.empty() || (stage.capability().has_mount() && !staged)) {
            throw Refusal(Code::FAILED_PRECONDITION, "it is not staged at " + in_quotes(staging));
        }
        const bool is_read_only = request->readonly() || only_reads(mode) ||
                                  stage.attachment().is_read_only() ||
                                  (staged && staged->is_read_only);
        const std::string &type = capability.mount().fs_type();
        const bool is_as_staged = capability.has_block() == stage.capability().has_block() &&
                                  (type.empty() || (staged && type == staged->type));
        if (const auto present = mount_at(node, target)) {
            if (!is_as_staged || present->is_read_only != is_read_only) {
                throw Refusal(Code::ALREADY_EXISTS, "it is published there in another way");
            }
            return;
        }
        const auto others = targets_of(stage, node);
        if (!is_as_staged || is_mount_point(target)) {
            throw Refusal(Code::FAILED_PRECONDITION, is_as_staged
                                                         ? "something else is mounted there"
                                                         : "it is staged in another way");
        }
        if (!others.empty() && !allows_several_targets(mode)) {
            throw Refusal(Code::FAILED_PRECONDITION,
                          "its mode allows one user, and it is at " + others.front());
        }
        if (capability.has_block()) {
            set_device_access(node, is_read_only, !others.empty());
        }
        bind_mount(capability.has_block() ? node : staging, target, is_read_only);
    });
}

Status Node::NodeUnpublishVolume(Call *, const v1::NodeUnpublishVolumeRequest *request,
                                 v1::NodeUnpublishVolumeResponse *) {
    return answer_change(__func__, request->volume_id(), [&] {
        require(!request->volume_id().empty(), "volume_id");
        const std::string target = checked_path(request->target_path(), "target_path");
        const Id id = Id::parse(Kind::volume, request->volume_id()).value_or(Id{});
        const auto turn = id.name.empty() ? nullptr : turns_.take(id.name);
        const auto stage = turn ? find_stage(id) : std::nullopt;
        if (stage && target != stage->path() &&
            mount_at(Attachment(control_, *stage).node().value_or(""), target)) {
            unmount(target);
        }
        if (is_mount_point(target)) {
            throw Refusal(stage ? Code::FAILED_PRECONDITION : Code::NOT_FOUND,
                          "what is mounted there is no publication of this volume");
        }
        remove_mount_point(target);
    });
}

Status Node::NodeGetVolumeStats(Call *, const v1::NodeGetVolumeStatsRequest *request,
                                v1::NodeGetVolumeStatsResponse *reply) {
    return answer(__func__, request->volume_id(), [&] {
        require(!request->volume_id().empty(), "volume_id");
        require(!request->volume_path().empty(), "volume_path");
        const pb::Stage stage = stage_at(request->volume_id(), request->volume_path());
        const Attachment attachment(control_, stage);
        const auto node = attachment.node();
        auto trouble = attachment.trouble();
        if (node && stage.capability().has_block()) {
            reply->add_usage()->set_unit(v1::VolumeUsage::BYTES);
            reply->mutable_usage(0)->set_total(attachment.size_bytes());
        } else if (node) {
            const auto damage = measure_file_system(*node, stage, request->volume_path(), *reply);
            trouble = trouble ? trouble : damage;
        }
        reply->mutable_volume_condition()->set_abnormal(trouble.has_value());
        reply->mutable_volume_condition()->set_message(
            printable(trouble.value_or("it is running")));
    });
}

Status Node::NodeExpandVolume(Call *, const v1::NodeExpandVolumeRequest *request,
                              v1::NodeExpandVolumeResponse *reply) {
    return answer_change(__func__, request->volume_id(), [&] {
        require(!request->volume_id().empty(), "volume_id");
        require(!request->volume_path().empty(), "volume_path");
        const auto turn = turns_.take(Id::existing(Kind::volume, request->volume_id()).name);
        const pb::Stage stage = stage_at(request->volume_id(), request->volume_path());
        const Attachment attachment(control_, stage);
        attachment.grow(request->capacity_range().required_bytes());
        if (stage.capability().has_mount()) {
            grow_file_system(attachment.node().value_or(""));
        }
        reply->set_capacity_bytes(attachment.size_bytes());
    });
}

} // namespace ibtrs::csi
