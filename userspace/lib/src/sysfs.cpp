// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/sysfs.h"

#include "ibtrs/error.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

namespace ibtrs {
namespace {

constexpr std::size_t smallest_page = 4096;
constexpr std::size_t largest_attribute = std::size_t{1} << 20;

/// ENODEV is what sysfs says of a file that was removed while it was open.
bool means_gone(int error_number) {
    return error_number == ENOENT || error_number == ENODEV || error_number == ENOTDIR;
}

} // namespace

Folder::Folder(Descriptor descriptor, std::string path)
    : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

std::optional<Folder> Folder::open_at(int parent, const std::string &name, std::string path) {
    Descriptor folder(::openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder) {
        return Folder(std::move(folder), std::move(path));
    }
    if (means_gone(errno)) {
        return std::nullopt;
    }
    throw system_error(path, "read", errno);
}

std::optional<Folder> Folder::open(const std::string &path) {
    return open_at(AT_FDCWD, path, path);
}

std::optional<Folder> Folder::child(std::string_view name) const {
    return open_at(descriptor_.get(), std::string(name), fmt::format("{}/{}", path_, name));
}

std::optional<std::string> Folder::read(std::string_view file) const {
    const Descriptor opened(
        ::openat(descriptor_.get(), std::string(file).c_str(), O_RDONLY | O_CLOEXEC));
    std::string text;
    std::array<char, smallest_page> page;
    // sysfs fills the buffer unless the file ends, which saves the call that would return 0.
    for (ssize_t count = std::ssize(page); count == std::ssize(page);) {
        count = opened ? TEMP_FAILURE_RETRY(::read(opened.get(), page.data(), page.size())) : -1;
        if (count < 0 || text.size() > largest_attribute) {
            const int error_number = count < 0 ? errno : EFBIG;
            if (means_gone(error_number)) {
                return std::nullopt;
            }
            throw system_error(fmt::format("{}/{}", path_, file), "read", error_number);
        }
        text.append(page.data(), static_cast<std::size_t>(count));
    }
    if (text.ends_with('\n')) {
        text.pop_back();
    }
    return text;
}

std::vector<std::string> Folder::subfolders() const {
    Descriptor copy(::fcntl(descriptor_.get(), F_DUPFD_CLOEXEC, 0));
    const std::unique_ptr<DIR, int (*)(DIR *)> stream(::fdopendir(copy.get()), ::closedir);
    if (!stream) {
        if (means_gone(errno)) {
            return {};
        }
        throw system_error(path_, "listed", errno);
    }
    copy.release();
    ::rewinddir(stream.get());
    std::vector<std::string> names;
    while (const dirent *entry = ::readdir(stream.get())) {
        if (entry->d_name[0] != '.' && entry->d_type != DT_REG) {
            names.emplace_back(entry->d_name);
        }
    }
    std::ranges::sort(names, [](const std::string &left, const std::string &right) {
        return ::strverscmp(left.c_str(), right.c_str()) < 0;
    });
    return names;
}

int write_attribute(const std::string &path, std::string_view value) {
    if (value.size() >= smallest_page) {
        throw Error(Failure::limit, path,
                    fmt::format("takes up to {} bytes, not {}", smallest_page - 1, value.size()),
                    "Give fewer or shorter values.");
    }
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    if (!file) {
        throw system_error(path, "written", errno == ENODEV ? ENOENT : errno);
    }
    return ::write(file.get(), value.data(), value.size()) < 0 ? errno : 0;
}

} // namespace ibtrs
