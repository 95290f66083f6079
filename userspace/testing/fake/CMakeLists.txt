# SPDX-License-Identifier: GPL-2.0
add_library(ibtrs_fake STATIC tree.cpp)
target_include_directories(ibtrs_fake PUBLIC ${PROJECT_SOURCE_DIR}/testing)
target_link_libraries(ibtrs_fake PUBLIC ibtrs::ibtrs fmt::fmt)
