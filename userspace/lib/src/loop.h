// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/descriptor.h"

#include <optional>
#include <string>

namespace ibtrs {

/// A regular file as a disk. The kernel takes the device away when its last user has closed it.
struct Loop {
    Descriptor device; ///< udev leaves it alone until this is closed
    std::string node;
    std::optional<std::string> wwid;
};

/// Throws Error, which names `object`, also if the file is behind another export.
Loop attach_loop(const std::string &file, bool must_be_writable, const std::string &object);

/// Lets the device follow a file that has grown.
void resize_loop(const std::string &node);

} // namespace ibtrs
