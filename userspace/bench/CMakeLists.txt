# SPDX-License-Identifier: GPL-2.0
add_executable(ibtrs-listing-bench listing.cpp)
target_link_libraries(ibtrs-listing-bench PRIVATE ibtrsctl_commands ibtrs_fake)
