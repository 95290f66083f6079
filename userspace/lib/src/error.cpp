// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/error.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace ibtrs {

std::span<const FailureInfo> failures() {
    using enum Failure;
    static constexpr auto table = std::to_array<FailureInfo>({
        {failed, "failed", "A failure that has no status of its own."},
        {invalid, "invalid", "The command line or a value is wrong."},
        {not_found, "not_found", "No such session, path, export, device, file or host."},
        {exists, "exists", "It exists already."},
        {busy, "busy", "It is in use."},
        {needs_root, "needs_root", "This user lacks the permission."},
        {refused, "refused", "An allow-list or an export does not admit this host or this access."},
        {unreachable, "unreachable", "No path reaches a server."},
        {timed_out, "timed_out", "What was waited for did not happen in time."},
        {needs_force, "needs_force",
         "It would take down a session's last working path, or risk data."},
        {no_module, "no_module", "A kernel module is not loaded, or cannot be."},
        {unsupported, "unsupported", "The modules, or this sysfs root, cannot do that."},
        {limit, "limit", "A limit is reached."},
        {bad_config, "bad_config", "The configuration file is wrong. Nothing was changed."},
        {unhealthy, "unhealthy", "The doctor found a problem, or a listed disk has failed."},
    });
    return table;
}

std::string_view code_of(Failure failure) {
    return std::ranges::find(failures(), failure, &FailureInfo::failure)->code;
}

Error::Error(Failure failure, std::string object, std::string cause, std::string next_step,
             int error_number)
    : std::runtime_error(object + " " + cause), failure(failure), object(std::move(object)),
      cause(std::move(cause)), next_step(std::move(next_step)), error_number(error_number) {}

Error system_error(const std::string &object, std::string_view verb, int error_number) {
    const auto error = [&](Failure failure, const char *next_step) {
        return Error(
            failure, object,
            fmt::format("cannot be {}: {}", verb, std::generic_category().message(error_number)),
            next_step, error_number);
    };
    switch (error_number) {
    case EACCES:
    case EPERM:
        return error(Failure::needs_root, "Run the command as root.");
    case ENOENT:
    case ENOTDIR:
        return error(Failure::not_found, "Check the name, and that it still exists.");
    case EISDIR:
        return error(Failure::invalid, "Name a file.");
    case ENOSPC:
    case EDQUOT:
        return error(Failure::limit, "Free some space.");
    case EROFS:
        return error(Failure::failed, "Mount its file system writable.");
    default:
        return error(Failure::failed, "The kernel's log may say more: dmesg | tail");
    }
}

} // namespace ibtrs
