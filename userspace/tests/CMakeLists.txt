# SPDX-License-Identifier: GPL-2.0
add_executable(ibtrs-tests
    address_test.cpp
    allow_list_test.cpp
    apply_slips_test.cpp
    apply_test.cpp
    attributes_test.cpp
    boot_test.cpp
    changes_test.cpp
    command_line_test.cpp
    config_test.cpp
    config_version_test.cpp
    disk_identity_test.cpp
    disks_test.cpp
    doctor_test.cpp
    export_owner_test.cpp
    fake_host.cpp
    faults_test.cpp
    files_test.cpp
    first_release_test.cpp
    keys_test.cpp
    listing_test.cpp
    load_test.cpp
    metrics_test.cpp
    mirror_rules_test.cpp
    mirrors_test.cpp
    random.cpp
    rds_config_test.cpp
    rds_peers_test.cpp
    rds_ping_test.cpp
    rds_sockets_test.cpp
    reader_test.cpp
    refusal_test.cpp
    saving_test.cpp
    shutdown_test.cpp
    stats_test.cpp
    tcp_test.cpp
    volumes_test.cpp
    watching_test.cpp
    writers_test.cpp)
target_include_directories(ibtrs-tests PRIVATE ../testing ../lib/src)
target_link_libraries(ibtrs-tests PRIVATE
    ibtrsctl_commands ibtrs_fake nlohmann_json::nlohmann_json GTest::gmock_main)
add_test(NAME unit COMMAND ibtrs-tests --gtest_brief=1)
