// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/volumes.h"
#include "ibtrsctl/command.h"

// The options that give a new export its rules, whether it has a disk or a volume.

namespace ibtrsctl {

Parameter export_parameter();
Parameter networks_option(const char *name, const char *help);
Parameter keys_option(const char *name, const char *help);
Parameter allow_option();
Parameter allow_key_option();
Parameter shared_option();
Parameter tcp_option();

std::vector<Parameter> with_rules(std::vector<Parameter> first,
                                  const std::vector<Parameter> &last = {});

/// Throws Error unless the command line says who may use the export.
void require_allowed(const Arguments &given, std::string_view command);

/// Checks the options, and returns what sets them. It leaves the other rules as they are.
Volumes::Rules given_rules(Context &context);

} // namespace ibtrsctl
