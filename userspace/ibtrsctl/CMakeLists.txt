# SPDX-License-Identifier: GPL-2.0
# All but main() is a library, which the generator, the benchmark and the tests also use.
add_library(ibtrsctl_commands STATIC
    arguments.cpp
    cli.cpp
    command.cpp
    commands/configuration.cpp
    commands/devices.cpp
    commands/doctor.cpp
    commands/events.cpp
    commands/export_set.cpp
    commands/exports.cpp
    commands/keys.cpp
    commands/metrics.cpp
    commands/mirrors.cpp
    commands/paths.cpp
    commands/rds_peers.cpp
    commands/rds_ping.cpp
    commands/rds_sockets.cpp
    commands/sessions.cpp
    commands/shutdown.cpp
    commands/stats.cpp
    commands/status.cpp
    commands/top.cpp
    commands/volumes.cpp
    commands/wait.cpp
    export_options.cpp
    interruption.cpp
    json.cpp
    load_monitor.cpp
    notify.cpp
    prometheus.cpp
    screen.cpp
    selection.cpp
    steps.cpp
    text.cpp
    units.cpp)
target_include_directories(ibtrsctl_commands PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(ibtrsctl_commands PUBLIC IBTRS_VERSION="${PROJECT_VERSION}")
target_link_libraries(ibtrsctl_commands
    PUBLIC ibtrs::ibtrs fmt::fmt
    PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(ibtrsctl main.cpp)
target_link_libraries(ibtrsctl PRIVATE ibtrsctl_commands)

set(generated ${PROJECT_SOURCE_DIR}/generated)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME tools)
install(TARGETS ibtrsctl)
install(FILES ${generated}/ibtrsctl.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ${generated}/ibtrsctl.bash RENAME ibtrsctl
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${generated}/ibtrsctl.zsh RENAME _ibtrsctl
    DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES ${generated}/config.schema.json ${generated}/output.schema.json
    DESTINATION ${CMAKE_INSTALL_DATADIR}/ibtrs)
