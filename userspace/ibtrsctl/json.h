// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrsctl/reports.h"

#include <string>
#include <vector>

namespace ibtrsctl {

enum class Layout { indented, one_line };

/// One document and a newline, in ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string to_json(const Report &report, const std::vector<std::string> &warnings, Layout layout);

} // namespace ibtrsctl
