// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/control.h"

// Turns a refused write into the cause and the next step.

namespace ibtrs {

/// The modules of 0.1 give only the errno.
struct Refusal {
    int error_number = 0;
    std::string cause{}; ///< one word
    std::string reason{};

    explicit operator bool() const { return error_number != 0; }
};

/// What the kernel has to say of this thread's last write.
Refusal read_refusal(const std::string &root, int error_number);

Error explain_refusal(const std::string &object, std::string_view file, const Refusal &refusal);
Error explain_add_path(std::string_view session, const PathSpec &path, const Refusal &refusal);
/// `stack` is the device's, from the top.
Error explain_add_export(const ExportSpec &spec, const Refusal &refusal,
                         const std::vector<std::string> &stack);
Error explain_map(const System &system, const MapSpec &spec, const Refusal &refusal);
Error explain_discover(const System &system, const DiscoverSpec &spec, const Refusal &refusal);
Error explain_evict(const Export &exported, std::string_view client, const Refusal &refusal);
Error explain_revive(const Device &device, const Refusal &refusal);
Error risk_of_reviving(const Device &device);
Error cap_too_high(const ClientSession &session, std::string_view cap);
Error modules_too_old(const std::string &object, std::string_view feature);
Error device_is_open(const Device &device);
Error last_path(const Path &path);
Error export_in_use(const Export &exported);
Error server_on_other_port(std::int64_t actual, std::int64_t wanted);

/// `in_tree` says that the kernel's own module is loaded in its place.
Error rds_is_absent(bool in_tree);
/// For what is fixed while the module is loaded.
std::optional<Error> rds_conflict(const Rds &running, const RdsSpec &wanted);
Error explain_add_rds_path(const Rds &rds, const RdsPair &pair, const PathSpec &path,
                           const Refusal &refusal);
Error no_such_interface(const std::string &name);
Error no_such_rds_path(const RdsPair &pair, const PathSpec &path);
Error explain_rds_ping(const RdsPair &pair, int error_number);

} // namespace ibtrs
