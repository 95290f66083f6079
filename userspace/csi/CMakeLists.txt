# SPDX-License-Identifier: GPL-2.0
pkg_check_modules(csi_needs REQUIRED IMPORTED_TARGET blkid grpc++ libsodium mount protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(made ${CMAKE_CURRENT_BINARY_DIR})
set(messages ${made}/agent.pb.cc ${made}/csi.pb.cc ${made}/agent.grpc.pb.cc ${made}/csi.grpc.pb.cc)
add_custom_command(OUTPUT ${messages} ${made}/descriptors
    COMMAND ${PROTOC} --cpp_out=${made} --grpc_out=${made} --plugin=protoc-gen-grpc=${GRPC_PLUGIN}
        --descriptor_set_out=${made}/descriptors --include_imports agent.proto csi.proto
    DEPENDS agent.proto csi.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_target(csi-messages DEPENDS ${messages})
add_library(csi_messages STATIC ${messages})
# protoc gives the same private names to each file's tables, and its code is not ours to warn about.
set_target_properties(csi_messages PROPERTIES UNITY_BUILD OFF)
target_compile_options(csi_messages PRIVATE -w -O1)
target_include_directories(csi_messages SYSTEM PUBLIC ${made})
target_link_libraries(csi_messages PUBLIC PkgConfig::csi_needs)

add_executable(ibtrs-csi
    agent.cpp
    attachment.cpp
    calls.cpp
    capability.cpp
    controller.cpp
    controller_listing.cpp
    controller_making.cpp
    controller_publishing.cpp
    documents.cpp
    file_system.cpp
    fleet.cpp
    identity.cpp
    main.cpp
    mounts.cpp
    names.cpp
    node.cpp
    node_staging.cpp
    storage_class.cpp)
set_target_properties(ibtrs-csi PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(ibtrs-csi PRIVATE IBTRS_VERSION="${PROJECT_VERSION}")
# Its time goes into waiting, and gRPC's templates take minutes to optimize.
target_compile_options(ibtrs-csi PRIVATE -O1)
target_link_options(ibtrs-csi PRIVATE -Wl,--as-needed)
target_link_libraries(ibtrs-csi PRIVATE csi_messages ibtrs::ibtrs fmt::fmt CLI11::CLI11)
