// SPDX-License-Identifier: GPL-2.0
// Whole frames: payloads, records and the trailer.
#pragma once

#include "line.h"

namespace peer {

/// The record's own part, and after a request the service's header, if that is a part too.
using Record = Line;

struct Frame {
    Part trailer;
    std::vector<Record> records;
};

/// Starts a record at each part but a block header, which joins the request before it.
std::vector<Record> group_records(Line::const_iterator begin, Line::const_iterator end);

/// A record's `payload=` is placed in the frame, and a request's `header=` behind it. Sizes and
/// offsets follow from those unless they are given. The trailer's `front=` is put before all
/// payloads, and its `raw=` replaces the whole frame.
Bytes encode_frame(Frame frame);

/// Gives records their `payload` and `header`, and throws a Violation if the frame is malformed.
Frame decode_frame(std::string_view bytes);

} // namespace peer
