// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "calls.h"
#include "ibtrs/mirrors.h"

namespace ibtrs::csi {

/// A volume as a block device of this host: one mapped disk, or a mirror of several. The kernel and
/// the mirrors' service keep it going, so it needs nothing from this process.
class Attachment {
public:
    Attachment(const Control &control, const pb::Stage &stage) : control_(control), stage_(stage) {}

    bool is_mirror() const { return manifest().members_size() > 1; }
    /// Empty unless it is attached.
    std::optional<std::string> node() const;
    std::int64_t size_bytes() const;
    /// What is wrong with it, if anything.
    std::optional<std::string> trouble() const;
    /// It has been taken from this host, or its I/O fails for good.
    bool is_lost() const;
    /// Most of its servers refuse this host's sessions, as they may for a moment while they boot.
    bool is_refused() const;

    /// Returns its node.
    std::string attach() const;
    /// Maps what was away when a mirror started. Returns what has gone wrong with each that still
    /// is.
    std::vector<std::string> map_missing() const;
    /// Follows its servers' volumes, to at least this size.
    void grow(std::int64_t least_bytes) const;
    /// Of one that is lost. md may acknowledge a write as a mirror gives up, so that is left.
    void fail_io() const;
    /// For when it has no users. Throws Refusal if an unmount would have to wait.
    void prepare_detach() const;
    void detach() const;

private:
    const pb::Manifest &manifest() const { return stage_.attachment().manifest(); }
    std::string session_of(const pb::Member &member) const;
    std::optional<Device> device_of(const pb::Member &member) const;
    std::vector<Device> devices() const;
    std::optional<Mirror> mirror() const;
    void map(const pb::Member &member) const;
    void start_mirror(bool is_whole) const;

    const Control &control_;
    const pb::Stage &stage_;
};

} // namespace ibtrs::csi
