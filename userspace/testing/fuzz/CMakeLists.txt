# SPDX-License-Identifier: GPL-2.0
# Needs clang. The headers of kernel/wire/ are C, and are not held to the C++'s warnings.
add_library(ibtrs-checks OBJECT block.cpp check.cpp native.cpp ownership.cpp rds.cpp rnbd.cpp
            rtrs.cpp)
target_include_directories(ibtrs-checks SYSTEM PRIVATE ${IBTRS_KERNEL_SRC})
target_compile_options(ibtrs-checks PRIVATE -O1 -fsanitize=fuzzer-no-link)

add_executable(ibtrs-fuzz fuzz.cpp)
target_link_libraries(ibtrs-fuzz PRIVATE ibtrs-checks)
target_link_options(ibtrs-fuzz PRIVATE -fsanitize=fuzzer)

add_executable(ibtrs-decode decode.cpp)
target_link_libraries(ibtrs-decode PRIVATE ibtrs-checks)
