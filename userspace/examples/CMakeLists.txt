# SPDX-License-Identifier: GPL-2.0
add_executable(ibtrs-rds-counter rds_counter.cpp)
