// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/control.h"

// Turns the errno of a refused write into the cause and the next step.

namespace ibtrs {

Error explain_refusal(const std::string &object, std::string_view file, int error_number);
Error explain_add_path(std::string_view session, const PathSpec &path, int error_number);
/// `stack` is the device's, from the top.
Error explain_add_export(const ExportSpec &spec, int error_number,
                         const std::vector<std::string> &stack);
Error explain_map(const System &system, const MapSpec &spec, int error_number);
Error export_in_use(const Export &exported);
Error server_on_other_port(std::int64_t actual, std::int64_t wanted);

/// `in_tree` says that the kernel's own module is loaded in its place.
Error rds_is_absent(bool in_tree);
Error rds_on_other_port(std::int64_t actual, std::int64_t wanted);
Error explain_add_rds_path(const Rds &rds, const RdsPair &pair, const PathSpec &path,
                           int error_number);
Error no_such_interface(const std::string &name);
Error no_such_rds_path(const RdsPair &pair, const PathSpec &path);
Error explain_rds_ping(const RdsPair &pair, int error_number);

} // namespace ibtrs
