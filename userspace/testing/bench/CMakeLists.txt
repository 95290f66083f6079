# SPDX-License-Identifier: GPL-2.0
add_executable(ibtrs-listing-bench listing.cpp)
target_link_libraries(ibtrs-listing-bench PRIVATE ibtrsctl_commands ibtrs_fake)

add_executable(ibtrs-rds-load rds_load.cpp rds_socket.cpp)
target_include_directories(ibtrs-rds-load PRIVATE ${PROJECT_SOURCE_DIR}/lib/include)
