// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/descriptor.h"

#include <chrono>
#include <csignal>

namespace ibtrsctl {

/// While it lives, SIGINT and SIGTERM do not end the process, so that a command can sum up.
class Interruption {
public:
    Interruption();
    Interruption(const Interruption &) = delete;
    Interruption(Interruption &&) = delete;
    Interruption &operator=(const Interruption &) = delete;
    Interruption &operator=(Interruption &&) = delete;
    ~Interruption();

    /// Readable once one has come.
    int descriptor() const { return signals_.get(); }
    /// Waits until one has come, or until the deadline. It looks at least once.
    bool comes_by(std::chrono::steady_clock::time_point deadline) const;

private:
    ibtrs::Descriptor signals_{-1};
    sigset_t earlier_mask_{};
};

} // namespace ibtrsctl
