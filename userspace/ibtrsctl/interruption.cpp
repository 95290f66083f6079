// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/interruption.h"

#include "ibtrs/error.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <cerrno>

namespace ibtrsctl {

Interruption::Interruption() {
    sigset_t signals;
    ::sigemptyset(&signals);
    ::sigaddset(&signals, SIGINT);
    ::sigaddset(&signals, SIGTERM);
    signals_ = ibtrs::Descriptor(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) {
        throw ibtrs::system_error("signals", "received", errno);
    }
    ::sigprocmask(SIG_BLOCK, &signals, &earlier_mask_);
}

Interruption::~Interruption() {
    // One that is still pending would end the process now.
    signalfd_siginfo taken{};
    while (::read(signals_.get(), &taken, sizeof taken) > 0) {
    }
    ::sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

bool Interruption::comes_by(std::chrono::steady_clock::time_point deadline) const {
    using namespace std::chrono;
    do {
        const auto left =
            std::clamp<milliseconds>(ceil<milliseconds>(deadline - steady_clock::now()), 0ms, 1h);
        pollfd source{signals_.get(), POLLIN, 0};
        if (::poll(&source, 1, static_cast<int>(left.count())) > 0) {
            return true;
        }
    } while (steady_clock::now() < deadline);
    return false;
}

} // namespace ibtrsctl
