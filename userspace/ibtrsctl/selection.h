// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrsctl/command.h"

// Finds the objects that the arguments SESSION, PATH and PEER name.

namespace ibtrsctl {

Parameter session_parameter();
Parameter path_parameter();
Parameter device_parameter();
Parameter peer_parameter();
Parameter local_parameter();

/// A server's session also goes by its client's name for it, unless this host has a client session
/// of that name.
SessionList sessions_named(Reader &reader, const std::string &name);
/// All sessions without SESSION. Throws Error if none fits.
SessionList selected_sessions(Context &context);
/// For what only a client can do.
ClientSession selected_client_session(Context &context);

PathList paths_of(const SessionList &sessions);
/// The paths of those sessions, or only PATH.
PathList selected_paths(Context &context);

/// PEER and --local, or else the address that the routing table would send from.
RdsPair selected_pair(const Context &context);

/// Leaves out a path that has gone meanwhile.
std::vector<PathStats> stats_of(Reader &reader, const PathList &paths);

/// "A,B" is easily taken for two of the server's addresses.
void warn_of_foreign_sources(Context &context, const std::vector<PathSpec> &paths);

/// Parses it, and warns of any entry that allows more than it seems to.
std::vector<std::string> allow_list_of(Context &context, const std::vector<std::string> &lists);

/// For a command that is about to use keys. It makes this host's on first use, and says so.
void ensure_host_key(Context &context);

} // namespace ibtrsctl
