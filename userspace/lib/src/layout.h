// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/model.h"

#include <string>
#include <string_view>

// Where objects live, below the root of sysfs.

namespace ibtrs::layout {

inline std::string sessions(Side side) {
    return side == Side::client ? "/kernel/ibtrs_client" : "/kernel/ibtrs_server";
}

inline std::string session(Side side, std::string_view name) {
    return sessions(side).append("/").append(name);
}

inline std::string path(Side side, const Path &path) {
    return session(side, path.session) + "/paths/" + path.name;
}

inline std::string core() {
    return "/kernel/ibtrs_core";
}

inline std::string exports() {
    return "/kernel/ibnbd_server/exports";
}

inline std::string exported(std::string_view name) {
    return exports().append("/").append(name);
}

inline std::string link(std::string_view session_and_export) {
    return std::string("/kernel/ibnbd_client/devices/").append(session_and_export);
}

inline std::string device(const Device &device) {
    return "/block/" + device.name + "/ibnbd";
}

inline std::string rds() {
    return "/kernel/ibtrs_rds";
}

inline std::string rds_module() {
    return "/module/ibtrs_rds";
}

} // namespace ibtrs::layout
