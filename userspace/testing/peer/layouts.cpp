// SPDX-License-Identifier: GPL-2.0
#include "layouts.h"

#include <algorithm>

namespace peer {
namespace {

enum class Kind { number, bytes, text };

struct Field {
    const char *name;
    std::size_t size;
    Number usual = 0;
    Kind kind = Kind::number;
};

using Layout = std::vector<Field>;

constexpr Field text_field(const char *name) {
    return {name, 0, 0, Kind::text};
}

constexpr Field id_field(const char *name) {
    return {name, 16, 0, Kind::bytes};
}

Layout operator+(Layout first, const Layout &second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

constexpr Field mark = {"mark", 4, 0x312e3176};

// clang-format off
const Layout preamble = {
    {"zero", 2}, {"magic", 2, magic}, {"major", 1, major_version}, {"minor", 1, minor_version},
    {"features", 4}, {"credits", 2, 8}};
const Layout terms = {
    {"incarnation", 8}, {"max_io_size", 4, 1 << 20}, {"inline_size", 4, 8192},
    {"queue_depth", 2, 32}, {"connections", 2, 1}, text_field("host")};
const Layout block_header = {{"operation", 2}, {"flags", 2}, {"handle", 8}};
const Layout fault = {{"cause", 2}, text_field("reason")};

const std::map<std::string, Layout> layouts = {
    {"connect", preamble + Layout{
        {"index", 2}, {"flags", 2}, {"generation", 8, 1}, id_field("session"),
        id_field("path")}},
    {"accept", preamble + Layout{{"verdict", 2}, {"reserved", 2}}},
    {"pdu", {{"magic", 2, tcp_magic}, {"type", 2}, {"size", 4}, {"key", 4}, {"offset", 4}}},
    {"trailer", {{"acknowledgment", 8}, {"records_size", 2}, {"credits", 2}, {"flags", 4}}},
    {"record", {{"type", 1}, {"flags", 1}, {"body_size", 2}}},
    {"hello", terms + Layout{text_field("name")}},
    {"welcome", Layout{{"verdict", 2}, {"lease_s", 4, 60}} + terms},
    {"timers", {{"heartbeat_ms", 4, 60000}, {"timeout_ms", 4, 600000}}},
    {"goodbye", {}},
    {"request", {
        {"slot", 2}, {"operation", 1}, {"header_size", 1}, {"sequence", 8, 1}, {"attempt", 4, 1},
        {"size", 4}, {"address", 8}, {"key", 4}}},
    {"reply", {
        {"slot", 2}, {"status", 2}, {"sequence", 8, 1}, {"attempt", 4, 1}, {"size", 4},
        {"offset", 4}}},
    {"message", {{"sequence", 8, 1}, {"size", 4}, {"offset", 4}}},
    {"report", {mark, text_field("text")}},
    {"unknown", {}},
    {"block", block_header},
    {"io", block_header + Layout{{"sectors", 4}, {"sector", 8}}},
    {"open", block_header + Layout{
        {"writer", 8}, {"instance", 8}, {"generation", 8}, text_field("export")}},
    {"description", {
        {"instance", 8}, {"generation", 8}, {"sectors", 8}, {"flags", 4},
        {"logical_block_size", 4, 512}, {"physical_block_size", 4, 512}, {"alignment_offset", 4},
        {"minimum_io", 4}, {"optimal_io", 4}, {"discard_sectors", 4}, {"discard_granularity", 4},
        {"discard_alignment", 4}, {"zeroes_sectors", 4}, id_field("boot_id"), {"diskseq", 8},
        {"first_sector", 8}, text_field("wwid")}},
    {"notice", {{"type", 2}, {"flags", 2}, {"handle", 8}}},
    {"refusal", Layout{{"instance", 8}, mark, {"status", 2, 1}} + fault},
    {"ownership", {
        {"signature", 8, 0x434552424e4249}, {"version", 4, 1}, {"flags", 4}, {"sequence", 8},
        {"generation", 8}, {"sole_writer", 8}, {"host_id", 8}, {"evicted", 512, 0, Kind::bytes},
        text_field("host")}},
};

const std::map<std::string, Layout> additions = {
    {"welcome", {mark, text_field("reason")}},
    {"open", {mark, {"host_id", 8}, {"boot", 8}, {"caller_flags", 2}}},
    {"description", Layout{mark, {"health_flags", 2}} + fault},
};
// clang-format on

const Layout &layout_of(const std::string &name) {
    const auto found = layouts.find(name);
    if (found == layouts.end()) {
        throw std::invalid_argument("no layout is called " + name);
    }
    return found->second;
}

Bytes little_endian(Number number, std::size_t size) {
    Bytes bytes;
    for (; bytes.size() < size; number >>= 8) {
        bytes += static_cast<char>(number);
    }
    if (number != 0) {
        throw std::invalid_argument("a number is too large for its field");
    }
    return bytes;
}

Number from_little_endian(std::string_view bytes) {
    Number number = 0;
    for (; !bytes.empty(); bytes.remove_suffix(1)) {
        number = number << 8 | static_cast<unsigned char>(bytes.back());
    }
    return number;
}

Bytes take_fields(Part &part, const Layout &layout) {
    Bytes bytes;
    for (const auto &field : layout) {
        if (field.kind == Kind::number) {
            bytes += little_endian(part.take(field.name, field.usual), field.size);
            continue;
        }
        Bytes content = part.take_bytes(field.name);
        if (field.kind == Kind::text) {
            bytes += little_endian(part.take(field.name + std::string("_size"), content.size()), 1);
        } else {
            content.resize(field.size);
        }
        bytes += content;
    }
    return bytes;
}

void read_fields(Part &part, const Layout &layout, std::string_view &bytes) {
    const auto next = [&](std::size_t size) {
        if (size > bytes.size()) {
            throw Violation("a truncated " + part.name);
        }
        const auto front = bytes.substr(0, size);
        bytes.remove_prefix(size);
        return front;
    };
    for (const auto &field : layout) {
        const auto content =
            next(field.kind == Kind::text ? from_little_endian(next(1)) : field.size);
        part.fields[field.name] =
            field.kind == Kind::number ? Value(from_little_endian(content)) : Bytes(content);
    }
}

} // namespace

Bytes encode(Part part) {
    Bytes bytes = take_fields(part, layout_of(part.name));
    const auto added = additions.find(part.name);
    if (added != additions.end() &&
        std::any_of(added->second.begin(), added->second.end(),
                    [&](const Field &field) { return part.has(field.name); })) {
        bytes += take_fields(part, added->second);
    }
    bytes += part.take_bytes("extra");
    bytes.resize(part.take("cut", bytes.size()));
    part.expect_all_taken();
    return bytes;
}

Part consume(const std::string &name, std::string_view &bytes) {
    Part part{name};
    read_fields(part, layout_of(name), bytes);
    const auto added = additions.find(name);
    if (added != additions.end() && bytes.starts_with(little_endian(mark.usual, mark.size))) {
        read_fields(part, added->second, bytes);
    }
    return part;
}

Part decode(const std::string &name, std::string_view bytes) {
    return consume(name, bytes);
}

} // namespace peer
