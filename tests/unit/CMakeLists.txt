# SPDX-License-Identifier: GPL-2.0
# Part of the project in userspace/. The kernel's headers are C, and are not held to C++'s warnings.
add_executable(ibtrs-rules
    flow_test.cpp path_test.cpp policy_test.cpp reservation_test.cpp resume_test.cpp
    sequence_test.cpp slot_test.cpp suspicion_test.cpp)
target_include_directories(ibtrs-rules SYSTEM PRIVATE ${IBTRS_KERNEL_SRC})
target_include_directories(ibtrs-rules PRIVATE ${PROJECT_SOURCE_DIR}/testing)
target_link_libraries(ibtrs-rules PRIVATE GTest::gtest_main)
add_test(NAME rules COMMAND ibtrs-rules --gtest_brief=1)
