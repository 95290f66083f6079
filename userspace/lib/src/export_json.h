// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/control.h"
#include "json_node.h"

// An export, as a configuration and a volume's file both have it.

namespace ibtrs {

std::vector<std::string> parse_allow(const Node &allow, const Resolver &resolve);
/// The keys that say which disk an export claims. They need no name server.
ExportSpec parse_claim(const Node &node);
ExportSpec parse_export(const Node &node, const Resolver &resolve);
Json export_json(const ExportSpec &spec);

} // namespace ibtrs
