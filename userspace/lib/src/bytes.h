// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string_view>

// The kernel's structures, as the bytes that carry them.

namespace ibtrs {

template <typename Plain> std::string_view bytes_of(const Plain &value) {
    return {reinterpret_cast<const char *>(&value), sizeof value};
}

/// Copies, because a message's fields need not be aligned for their type.
template <typename Plain> Plain from_bytes(std::string_view bytes) {
    Plain value{};
    bytes.copy(reinterpret_cast<char *>(&value), sizeof value);
    return value;
}

} // namespace ibtrs
