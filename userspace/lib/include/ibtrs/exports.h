// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/control.h"
#include "ibtrs/error.h"

#include <string>
#include <vector>

// Questions about exports, which change nothing.

namespace ibtrs {

/// The kernel's name for the block device at a path. Empty too if `system` cannot ask the kernel.
std::optional<std::string> disk_at(const System &system, const std::string &path);

/// False too if `system` cannot ask the kernel.
bool is_regular_file(const System &system, const std::string &path);

/// Where ibtrsctl has the server keep an export's record.
std::string record_file(const System &system, std::string_view name);

/// The modules of 0.1 fix an export's access and sharing when they make it.
bool can_change_writers(const Export &exported);

/// By their disk_id if both have one, and else by their device.
bool same_disk(const ExportSpec &a, const ExportSpec &b);

/// The device that holds the disk of `spec` now. With a disk_id, that may be another than the
/// spec's own. Throws Error if the disk is not there, or if several claim to be it.
std::string locate_disk(const System &system, const ExportSpec &spec);

/// Why the disk of `spec` cannot be exported just now, if it is away or not to be told apart.
std::optional<Error> absence_of(const System &system, const ExportSpec &spec);

/// Whether a block device, or the disk that it is a partition of, is the one that `spec` means.
/// `links` are paths that udev is about to give it.
bool is_disk_of(const System &system, const ExportSpec &spec, const std::string &name,
                const std::vector<std::string> &links);

/// A session that has an export open, and that an allow-list would take something from.
struct CutOff {
    std::string session;
    std::optional<std::string> peer_hostname;
    std::vector<std::string> addresses; ///< that it would lose; none if it has no path to judge by
    bool loses_export = false;          ///< and not only those paths
};

/// Those whose key or protection would no longer do.
std::vector<CutOff> distrusted_by(const AllowedKeys &keys, std::string_view min_protect,
                                  const Export &exported,
                                  const std::vector<ServerSession> &sessions);

std::vector<CutOff> cut_off_by(const std::vector<std::string> &allow, const Export &exported,
                               const std::vector<ServerSession> &sessions);

/// The same, for an export that would no longer be offered over TCP.
std::vector<CutOff> cut_off_without_tcp(const Export &exported,
                                        const std::vector<ServerSession> &sessions);

/// The sessions that have an export open and that `client` names: as a session, by the client's
/// own name for it, as a host, or by an address.
std::vector<std::string> users_named(std::string_view client, const Export &exported,
                                     const std::vector<ServerSession> &sessions);

/// The other exports that would make a client take their disk for this one's.
std::vector<std::string> wwid_twins(const Export &exported, const std::vector<Export> &all);

} // namespace ibtrs
