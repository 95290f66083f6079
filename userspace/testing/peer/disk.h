// SPDX-License-Identifier: GPL-2.0
// The block service, with one disk in memory that goes by every name.
#pragma once

#include <optional>
#include <set>

#include "line.h"

namespace peer {

struct Outcome {
    Number status = 0;
    Bytes data = {};
};

/// Decodes a request's header by the layout that its operation calls for.
Part decode_block_header(std::string_view header);

class Disk {
public:
    using Handles = std::set<Number>;

    Disk();

    Outcome run(const Part &header, std::string_view data, Handles &handles);

    Bytes content;
    Part description{"description"}; // replaces fields of the true one
    std::optional<Part> refusal;     // answers every QUERY and OPEN instead

private:
    Outcome open(const Part &header, Handles &handles);
    Outcome transfer(const Part &header, std::string_view data);

    Number instance_;
    Number generation_ = 0;
    Number writer_ = 0;
};

Number random_number();

} // namespace peer
