# SPDX-License-Identifier: GPL-2.0
include(CMakeFindDependencyMacro)
find_dependency(fmt)
find_dependency(PkgConfig)
pkg_check_modules(ibtrs_needs REQUIRED QUIET IMPORTED_TARGET devmapper libkmod libsodium mount)
include(${CMAKE_CURRENT_LIST_DIR}/ibtrs-targets.cmake)
