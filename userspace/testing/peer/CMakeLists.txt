# SPDX-License-Identifier: GPL-2.0
pkg_check_modules(rdma REQUIRED IMPORTED_TARGET librdmacm libibverbs)

add_executable(ibtrs-peer
    connection.cpp disk.cpp frame.cpp layouts.cpp line.cpp main.cpp peer.cpp queues.cpp
    server.cpp stream.cpp verbs.cpp)
target_link_libraries(ibtrs-peer PRIVATE PkgConfig::rdma)
