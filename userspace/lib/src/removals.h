// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/system.h"

// What has been removed on purpose since the boot, which tells it from what is only away.

namespace ibtrs {

std::string export_entry(std::string_view name);
std::string disk_entry(std::string_view session, std::string_view export_name);
std::string mirror_entry(std::string_view name);
std::string rds_entry(const System &system, const RdsPair &pair);

void note_removal(const System &system, const std::string &entry);
void forget_removal(const System &system, const std::string &entry);

} // namespace ibtrs
