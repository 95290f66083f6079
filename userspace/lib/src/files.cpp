// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/files.h"

#include "ibtrs/descriptor.h"
#include "ibtrs/error.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <random>

namespace ibtrs {
namespace {

bool write_all(int file, std::string_view content) {
    while (!content.empty()) {
        const ssize_t count = TEMP_FAILURE_RETRY(::write(file, content.data(), content.size()));
        if (count < 0) {
            return false;
        }
        content.remove_prefix(static_cast<std::size_t>(count));
    }
    return true;
}

bool copy_owner_and_mode(int file, const struct stat &old) {
    // Only root may give a file away. For anyone else, the new content matters more.
    return (::fchown(file, old.st_uid, old.st_gid) == 0 || errno == EPERM) &&
           ::fchmod(file, old.st_mode & ALLPERMS) == 0;
}

bool sync_folder(const std::filesystem::path &folder) {
    const Descriptor opened(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return opened && (::fsync(opened.get()) == 0 || errno == EINVAL);
}

} // namespace

std::string read_file(const std::string &path, std::size_t most) {
    const Descriptor file(path == "-" ? ::dup(STDIN_FILENO)
                                      : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) {
        throw system_error(path, "read", errno);
    }
    std::string content;
    std::array<char, 65536> buffer{};
    while (content.size() < most) {
        const std::size_t wanted = std::min(buffer.size(), most - content.size());
        const ssize_t count = TEMP_FAILURE_RETRY(::read(file.get(), buffer.data(), wanted));
        if (count < 0) {
            throw system_error(path, "read", errno);
        }
        if (count == 0) {
            break;
        }
        content.append(buffer.data(), static_cast<std::size_t>(count));
    }
    return content;
}

bool make_file(const std::string &path) {
    std::error_code ignored;
    const auto folder = std::filesystem::path(path).parent_path();
    std::filesystem::create_directories(folder, ignored);
    if (!Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600))) {
        return false;
    }
    return sync_folder(folder) && sync_folder(folder.parent_path());
}

void make_folder(const std::string &path) {
    std::error_code failure;
    const auto parent = std::filesystem::path(path).parent_path();
    if (std::filesystem::create_directories(path, failure) &&
        !(sync_folder(parent) && sync_folder(parent.parent_path()))) {
        throw system_error(path, "made durable", errno);
    }
    if (failure) {
        throw system_error(path, "made", failure.value());
    }
}

void delete_file(const std::string &path) {
    if (::unlink(path.c_str()) == 0 ? !sync_folder(std::filesystem::path(path).parent_path())
                                    : errno != ENOENT) {
        throw system_error(path, "deleted", errno);
    }
}

void replace_file(const std::string &path, std::string_view content) {
    struct stat old {};
    const bool existed = ::stat(path.c_str(), &old) == 0;
    if (existed && !S_ISREG(old.st_mode)) {
        throw Error(Failure::invalid, path, "is not a regular file",
                    "Name a file, or none for standard output.");
    }
    std::error_code failure;
    const auto target = std::filesystem::weakly_canonical(path, failure);
    if (failure) {
        throw system_error(path, "written", failure.value());
    }
    const auto folder = target.has_parent_path() ? target.parent_path() : ".";
    // The name ends unlike the target's, so that a collector of *.prom never reads half a file.
    const auto draft = folder / fmt::format(".ibtrs-{:08x}.tmp", std::random_device{}());

    const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file) {
        throw system_error(path, "written", errno);
    }
    if ((existed && !copy_owner_and_mode(file.get(), old)) || !write_all(file.get(), content) ||
        ::fsync(file.get()) != 0 || ::rename(draft.c_str(), target.c_str()) != 0) {
        const int error_number = errno;
        ::unlink(draft.c_str());
        throw system_error(path, "written", error_number);
    }
    const Descriptor parent(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (parent && ::fsync(parent.get()) != 0 && errno != EINVAL) {
        throw system_error(path, "made durable", errno);
    }
}

} // namespace ibtrs
