# SPDX-License-Identifier: GPL-2.0
set(general_sources
    src/address.cpp
    src/attribute_table.cpp
    src/attributes.cpp
    src/config.cpp
    src/config_file.cpp
    src/control.cpp
    src/discovery.cpp
    src/disks.cpp
    src/doctor.cpp
    src/doctor_disks.cpp
    src/error.cpp
    src/events.cpp
    src/export_control.cpp
    src/export_json.cpp
    src/export_plan.cpp
    src/exports.cpp
    src/files.cpp
    src/host_keys.cpp
    src/json_node.cpp
    src/key_control.cpp
    src/keys.cpp
    src/layers.cpp
    src/load.cpp
    src/loop.cpp
    src/lvm.cpp
    src/mirror_plan.cpp
    src/modules.cpp
    src/plan.cpp
    src/probe.cpp
    src/processes.cpp
    src/program.cpp
    src/rds_calls.cpp
    src/rds_control.cpp
    src/rds_pair.cpp
    src/rds_plan.cpp
    src/rds_sockets.cpp
    src/reader.cpp
    src/refusals.cpp
    src/route.cpp
    src/saving.cpp
    src/shutdown.cpp
    src/spare_path.cpp
    src/stats.cpp
    src/strict_json.cpp
    src/sysfs.cpp
    src/system.cpp
    src/text.cpp
    src/thin.cpp
    src/volume_file.cpp
    src/volume_list.cpp
    src/volume_turn.cpp
    src/volumes.cpp)
set(mirror_sources
    src/mirror/array.cpp
    src/mirror/bitmap.cpp
    src/mirror/commands.cpp
    src/mirror/disks.cpp
    src/mirror/job.cpp
    src/mirror/listing.cpp
    src/mirror/members.cpp
    src/mirror/membership.cpp
    src/mirror/monitor.cpp
    src/mirror/pace.cpp
    src/mirror/quorum.cpp
    src/mirror/requests.cpp
    src/mirror/run_files.cpp
    src/mirror/service.cpp
    src/mirror/status.cpp
    src/mirror/upkeep.cpp
    src/mirror/votes.cpp)
add_library(ibtrs STATIC ${general_sources} ${mirror_sources})
# Two files, so that they compile side by side.
set_target_properties(ibtrs PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${general_sources} PROPERTIES UNITY_GROUP general)
set_source_files_properties(${mirror_sources} PROPERTIES UNITY_GROUP mirror)
target_include_directories(ibtrs PRIVATE src)
add_library(ibtrs::ibtrs ALIAS ibtrs)
set_target_properties(ibtrs PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(ibtrs PUBLIC cxx_std_20)
target_compile_options(ibtrs PRIVATE -fno-semantic-interposition)
target_include_directories(ibtrs PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ibtrs PRIVATE
    fmt::fmt PkgConfig::ibtrs_needs $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ibtrs)
write_basic_package_version_file(ibtrs-config-version.cmake COMPATIBILITY AnyNewerVersion)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(TARGETS ibtrs EXPORT ibtrs-targets)
install(DIRECTORY include/ibtrs TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/../kernel/include/uapi/ibtrs_rds.h TYPE INCLUDE)
install(EXPORT ibtrs-targets NAMESPACE ibtrs:: DESTINATION ${package_folder})
install(FILES ibtrs-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/ibtrs-config-version.cmake
    DESTINATION ${package_folder})
