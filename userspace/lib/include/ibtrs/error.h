// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace ibtrs {

/// The values are ibtrsctl's exit statuses, so they never change.
enum class Failure {
    failed = 1,
    invalid = 2,
    not_found = 3,
    exists = 4,
    busy = 5,
    needs_root = 6,
    refused = 7,
    unreachable = 8,
    timed_out = 9,
    needs_force = 10,
    no_module = 11,
    unsupported = 12,
    limit = 13,
    bad_config = 14,
    unhealthy = 15,
};

struct FailureInfo {
    Failure failure;
    std::string_view code;
    std::string_view meaning;
};

std::span<const FailureInfo> failures();
std::string_view code_of(Failure failure);

/// `object` and `cause` read as one sentence: "export vol0" "does not allow 192.0.2.7".
struct Error : std::runtime_error {
    Error(Failure failure, std::string object, std::string cause, std::string next_step,
          int error_number = 0);

    Failure failure;
    std::string object;
    std::string cause;
    std::string next_step;
    int error_number; ///< 0 unless a system call failed
};

/// For a failed call on a file or socket. `verb` completes "cannot be ...".
Error system_error(const std::string &object, std::string_view verb, int error_number);

} // namespace ibtrs
