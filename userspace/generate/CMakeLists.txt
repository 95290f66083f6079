# SPDX-License-Identifier: GPL-2.0
add_executable(ibtrs-generate abi.cpp completions.cpp main.cpp manual.cpp schemas.cpp)
target_link_libraries(ibtrs-generate PRIVATE ibtrsctl_commands nlohmann_json::nlohmann_json)
target_compile_definitions(ibtrs-generate PRIVATE IBTRS_RELEASE_DATE="${IBTRS_RELEASE_DATE}")
