// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "run_files.h"

#include <functional>

namespace ibtrs::mirror {

/// Work that may wait for a mirror's I/O, one at a time. It runs in a process of its own: that wait
/// cannot be interrupted, and only a service that can be restarted is sure to end it.
class Jobs {
public:
    using Done = std::function<void(const std::optional<Error> &)>;

    /// A job must not keep `monitor_lock`.
    Jobs(const RunFiles &files, Actor actor, int monitor_lock)
        : files_(files), actor_(actor), monitor_lock_(monitor_lock) {}

    /// Calls `done` for a job that has ended. That of an earlier service counts as running too.
    bool are_running();
    void start(const std::function<void()> &work, Done done);

private:
    const RunFiles &files_;
    Actor actor_;
    int monitor_lock_;
    pid_t child_ = 0;
    Descriptor complaint_{-1};
    Done done_;
};

} // namespace ibtrs::mirror
