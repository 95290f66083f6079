# SPDX-License-Identifier: GPL-2.0
cmake_minimum_required(VERSION 3.25)
project(ibtrs VERSION 0.1.0 LANGUAGES CXX)
set(IBTRS_RELEASE_DATE 2026-12-25)

option(IBTRS_TESTS "Build the unit tests" OFF)
option(IBTRS_SANITIZE "Build with ASan and UBSan" OFF)
option(IBTRS_WERROR "Fail on warnings" OFF)
# The JSON library takes longer to compile than the code that uses it, so pay for it once a target.
option(CMAKE_UNITY_BUILD "Compile each target as one file" ON)

set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(kmod REQUIRED IMPORTED_TARGET libkmod)

add_compile_options(-Wall -Wextra -Wconversion -Wshadow=local $<$<BOOL:${IBTRS_WERROR}>:-Werror>)
if(IBTRS_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1)
    add_compile_definitions(_GLIBCXX_ASSERTIONS)
    add_link_options(-fsanitize=address,undefined)
endif()

add_subdirectory(lib)
add_subdirectory(ibtrsctl)
add_subdirectory(generate)
add_subdirectory(fake)
add_subdirectory(bench)
if(IBTRS_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
