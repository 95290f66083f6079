// SPDX-License-Identifier: GPL-2.0
#include "loop.h"

#include "ibtrs/disks.h"
#include "ibtrs/error.h"
#include "ibtrs/waiting.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/loop.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <cerrno>

namespace ibtrs {
namespace {

/// For writing if that is possible, so that the export's access can change later.
Descriptor open_backing_file(const std::string &file, bool must_be_writable) {
    Descriptor opened(::open(file.c_str(), O_RDWR | O_CLOEXEC));
    if (!opened && !must_be_writable) {
        opened = Descriptor(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
    }
    if (!opened) {
        throw system_error(file, "opened", errno);
    }
    // The kernel then picks a block size that allows direct I/O. Some file systems have none.
    ::fcntl(opened.get(), F_SETFL, O_DIRECT);
    return opened;
}

/// The loop device keeps the lock. An export that was just removed lets go a moment later.
bool lock_patiently(const Descriptor &file) {
    return wait_for(std::chrono::seconds(1),
                    [&] { return ::flock(file.get(), LOCK_EX | LOCK_NB) == 0; });
}

/// An inode's number is used again, but not together with its time of birth.
std::optional<std::string> wwid_of(const struct statx &status) {
    if ((status.stx_mask & STATX_BTIME) == 0) {
        return std::nullopt;
    }
    return fmt::format("{}file-{}-{}.{}", own_wwid_prefix, status.stx_ino, status.stx_btime.tv_sec,
                       status.stx_btime.tv_nsec);
}

Loop configure_free_device(const Descriptor &file) {
    const std::string control_node = "/dev/loop-control";
    const Descriptor control(::open(control_node.c_str(), O_RDWR | O_CLOEXEC));
    loop_config config{};
    config.fd = static_cast<std::uint32_t>(file.get());
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO;
    while (true) {
        const int number = control ? ::ioctl(control.get(), LOOP_CTL_GET_FREE) : -1;
        if (number < 0) {
            throw system_error(control_node, "used", errno);
        }
        const std::string node = fmt::format("/dev/loop{}", number);
        Descriptor device(::open(node.c_str(), O_RDWR | O_CLOEXEC));
        if (device && ::flock(device.get(), LOCK_EX) == 0 &&
            ::ioctl(device.get(), LOOP_CONFIGURE, &config) == 0) {
            return {std::move(device), node, std::nullopt};
        }
        // With EBUSY, another program has just taken that number.
        if (errno != EBUSY) {
            throw system_error(node, "set up", errno);
        }
    }
}

} // namespace

Loop attach_loop(const std::string &file, bool must_be_writable, const std::string &object) {
    constexpr std::uint64_t least_bytes = 4096;
    const Descriptor opened = open_backing_file(file, must_be_writable);
    struct statx status {};
    if (::statx(opened.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_SIZE | STATX_BTIME, &status) !=
        0) {
        throw system_error(file, "examined", errno);
    }
    if (status.stx_size < least_bytes) {
        throw Error(Failure::invalid, object,
                    fmt::format("cannot use {}, which has less than {} bytes", file, least_bytes),
                    "Give it a size, as in: truncate --size 1G FILE");
    }
    if (!lock_patiently(opened)) {
        throw Error(Failure::busy, object,
                    fmt::format("cannot use {}, which is exported or locked already", file),
                    "A file can be behind one export. See which: ibtrsctl export list");
    }
    Loop loop = configure_free_device(opened);
    loop.wwid = wwid_of(status);
    return loop;
}

void resize_loop(const std::string &node) {
    const Descriptor device(::open(node.c_str(), O_RDONLY | O_CLOEXEC));
    if (!device || ::ioctl(device.get(), LOOP_SET_CAPACITY, 0) != 0) {
        throw system_error(node, "resized", errno);
    }
}

} // namespace ibtrs
