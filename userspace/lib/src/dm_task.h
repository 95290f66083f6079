// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <libdevmapper.h>

#include <memory>

namespace ibtrs {

using DmTask = std::unique_ptr<dm_task, decltype(&dm_task_destroy)>;

/// Null unless the caller is root. The library prints nothing, so the caller words any error.
inline DmTask new_dm_task(int type) {
    struct Log {
        static void keep_quiet(int, const char *, int, int, const char *, ...) {}
    };
    dm_log_with_errno_init(Log::keep_quiet);
    return {dm_task_create(type), dm_task_destroy};
}

} // namespace ibtrs
