// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <csi.pb.h>

namespace ibtrs::csi {

/// Makes the file system if the device holds nothing, mounts it and lets it fill the device.
/// `volume` is the volume's name. Throws Refusal if the device holds anything else.
void mount_file_system(const std::string &volume, const std::string &node, const std::string &path,
                       const ::csi::v1::VolumeCapability::MountVolume &wanted, bool is_read_only);

/// Through any writable mount of it. Throws Refusal if it has none.
void grow_file_system(const std::string &node);

} // namespace ibtrs::csi
