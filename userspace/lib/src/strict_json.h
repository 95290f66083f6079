// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>
#include <string_view>

namespace ibtrs {

/// Turns JSON as people save it into JSON as the standard has it, with every line in its place.
/// Takes a byte-order mark, UTF-16, comments, trailing commas, and True or NULL in any case.
/// Throws Error for a repeated key, and for whatever is past the limits of size and nesting.
std::string strict_json(std::string_view bytes, const std::string &origin);

} // namespace ibtrs
