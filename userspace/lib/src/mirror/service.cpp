// SPDX-License-Identifier: GPL-2.0
#include "monitor.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

namespace ibtrs {
namespace {

using mirror::Clock;

/// Reclaiming memory may have to wait for a mirror, and the mirror for its monitor.
void stay_out_of_reclaim(const mirror::Log &log) {
    if (::mlockall(MCL_CURRENT | MCL_FUTURE) != 0 || ::prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0) != 0) {
        log(fmt::format("may hang if memory runs out: {}",
                        system_error("its memory", "locked", errno).what()));
    }
}

[[noreturn]] void be_monitor(const System &system, const std::string &name, pid_t service,
                             const mirror::Log &log) {
    const mirror::Log own_log = [&](const std::string &news) {
        log(fmt::format("mirror {} {}", name, news));
    };
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
        Descriptor lock = mirror::RunFiles(system, name).try_to_lock(mirror::Actor::monitor);
        if (lock && ::getppid() == service) {
            stay_out_of_reclaim(own_log);
            mirror::Monitor(system, name, std::move(lock), own_log).run();
            ::_exit(0);
        }
    } catch (const std::exception &error) {
        own_log(fmt::format("has lost its monitor, which is started again: {}", error.what()));
    }
    ::_exit(1);
}

} // namespace

void serve_mirrors(const System &system, const std::function<void(const std::string &)> &log) {
    using namespace std::chrono_literals;
    const pid_t service = ::getpid();
    std::map<std::string, pid_t> monitors;
    std::map<std::string, Clock::time_point> not_before;
    if (::geteuid() != 0 || system.run_folder.empty()) {
        throw Error(Failure::needs_root, "the service of mirrors", "needs root, and the real /sys",
                    "Start it like this: systemctl start ibtrs-mirrors");
    }
    while (true) {
        std::erase_if(monitors, [&](const auto &monitor) {
            int status = 0;
            const bool has_ended = ::waitpid(monitor.second, &status, WNOHANG) != 0;
            if (has_ended && status == 0) {
                not_before.erase(monitor.first);
            }
            return has_ended;
        });
        for (const std::string &name : mirror::RunFiles::names(system)) {
            if (monitors.contains(name) || Clock::now() < not_before[name]) {
                continue;
            }
            not_before[name] = Clock::now() + 1s;
            const pid_t child = ::fork();
            if (child == 0) {
                be_monitor(system, name, service, log);
            }
            if (child > 0) {
                monitors[name] = child;
            }
        }
        std::this_thread::sleep_for(100ms);
    }
}

} // namespace ibtrs
