// SPDX-License-Identifier: GPL-2.0
#include "job.h"

#include "ibtrs/files.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>

namespace ibtrs::mirror {

bool Jobs::are_running() {
    if (child_ == 0) {
        return files_.is_locked(actor_);
    }
    int status = 0;
    if (::waitpid(child_, &status, WNOHANG) == 0) {
        return true;
    }
    child_ = 0;
    std::optional<Error> error;
    if (status != 0) {
        const std::string said =
            read_file(fmt::format("/proc/self/fd/{}", complaint_.get()), 65536);
        error = said.empty() ? Error(Failure::failed, "a job", "was killed", "It is tried again.")
                             : parse_complaint(said).error();
    }
    std::exchange(done_, {})(error);
    return false;
}

void Jobs::start(const std::function<void()> &work, Done done) {
    const Descriptor lock = files_.try_to_lock(actor_);
    complaint_ = Descriptor(::memfd_create("complaint", MFD_CLOEXEC));
    const pid_t child = lock && complaint_ ? ::fork() : -1;
    if (child < 0) {
        throw system_error("a job", "started", errno);
    }
    if (child > 0) {
        child_ = child;
        done_ = std::move(done);
        return;
    }
    ::close(monitor_lock_);
    try {
        work();
        ::_exit(0);
    } catch (const Error &error) {
        ::dprintf(complaint_.get(), "%s", format_complaint(Complaint::of(error)).c_str());
    } catch (...) {
        std::terminate();
    }
    ::_exit(1);
}

} // namespace ibtrs::mirror
