// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/descriptor.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ibtrs {

/// An open folder. Whatever is missing, or goes away while it is read, gives an empty result.
class Folder {
public:
    static std::optional<Folder> open(const std::string &path);

    std::optional<Folder> child(std::string_view name) const;
    /// Without the last newline.
    std::optional<std::string> read(std::string_view file) const;
    /// Sorted so that "ibnbd2" comes before "ibnbd10". Links count as folders.
    std::vector<std::string> subfolders() const;
    const std::string &path() const { return path_; }

private:
    Folder(Descriptor descriptor, std::string path);
    static std::optional<Folder> open_at(int parent, const std::string &name, std::string path);

    Descriptor descriptor_;
    std::string path_;
};

/// Writes in one call, as sysfs demands, and returns the errno of a refusal or 0.
/// Throws Error if the file cannot be opened: only that tells "not root" from a server's EACCES.
int write_attribute(const std::string &path, std::string_view value);

} // namespace ibtrs
