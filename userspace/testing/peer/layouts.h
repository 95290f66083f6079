// SPDX-License-Identifier: GPL-2.0
// The tables of Documentation/protocol.md. They share nothing with kernel/wire/, on purpose.
#pragma once

#include <stdexcept>

#include "line.h"

namespace peer {

constexpr Number magic = 0x4249;
constexpr Number tcp_magic = 0x5449;
constexpr Number major_version = 1;
constexpr Number minor_version = 1;
constexpr Number largest_frame = 32768;
constexpr Number trailer_size = 16;
constexpr Number sector_size = 512;

enum TrailerFlag : Number { ping_flag = 1, pong_flag = 2, echo_flag = 4 };
enum RequestFlag : Number { registered_flag = 1 };
enum Operation : Number { read_operation, write_operation, cancel_operation };

/// The other side has broken the protocol.
struct Violation : std::runtime_error {
    using runtime_error::runtime_error;
};

/// Lays a part out by the table of its name. Fields that are left out get their usual values.
/// `cut=N` keeps only N bytes, `extra=` adds some, and `<text>_size=` falsifies a text's length.
/// An addition of version 1.1 follows only if one of its fields is given.
Bytes encode(Part part);

/// Reads a part off the front of the bytes, with its addition if the mark follows.
Part consume(const std::string &name, std::string_view &bytes);
Part decode(const std::string &name, std::string_view bytes);

} // namespace peer
