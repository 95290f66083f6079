// SPDX-License-Identifier: GPL-2.0
#include "frame.h"

#include <algorithm>
#include <array>

#include "layouts.h"

namespace peer {
namespace {

constexpr std::array<std::string_view, 9> record_names = {
    "unknown", "hello", "welcome", "timers", "goodbye", "request", "reply", "message", "report"};

Number record_type(std::string_view name) {
    return static_cast<Number>(std::find(record_names.begin(), record_names.end(), name) -
                               record_names.begin());
}

const char *offset_field(const Part &record) {
    return record.name == "request" ? "address" : "offset";
}

Bytes encode_record(Record record, Bytes &payloads) {
    Part &body = record.front();
    if (body.has("payload")) {
        const Bytes payload = body.take_bytes("payload");
        payloads.resize((payloads.size() + sector_size - 1) / sector_size * sector_size);
        body.fields.try_emplace(offset_field(body), payloads.size());
        body.fields.try_emplace("size", payload.size());
        payloads += payload;
    }
    if (body.name == "request") {
        const Bytes header = record.size() > 1 ? encode(record[1]) : body.take_bytes("header");
        body.fields.try_emplace("header_size", header.size());
        body.fields["extra"] = header + body.take_bytes("extra");
    }
    Part head{"record"};
    for (const char *field : {"type", "flags", "body_size"}) {
        head.fields.insert(body.fields.extract(field));
    }
    const Bytes bytes = encode(body);
    head.fields.try_emplace("type", record_type(body.name));
    head.fields.try_emplace("body_size", bytes.size());
    return encode(head) + bytes;
}

std::string_view slice(std::string_view bytes, Number offset, Number size, const char *what) {
    if (offset > bytes.size() || size > bytes.size() - offset) {
        throw Violation(what + std::string(" lies out of bounds"));
    }
    return bytes.substr(offset, size);
}

bool may_have_payload(const Part &record) {
    if (record.name == "request") {
        return record.number("operation") == write_operation &&
               (record.number("flags") & registered_flag) == 0;
    }
    return record.name == "reply" || record.name == "message";
}

void attach_payload(Part &record, std::string_view payloads) {
    const Number offset = record.number(offset_field(record));
    const Number size = record.number("size");
    // Only its request tells whether a reply's data is in the frame.
    if (record.name == "reply" && offset == 0 && size > payloads.size()) {
        return;
    }
    if (record.name != "message" && offset % sector_size != 0) {
        throw Violation("a payload is not aligned");
    }
    record.fields["payload"] = Bytes(slice(payloads, offset, size, "a payload"));
}

Part consume_record(std::string_view &records) {
    const Part head = consume("record", records);
    auto body = slice(records, 0, head.number("body_size"), "a record");
    records.remove_prefix(body.size());
    const Number type = head.number("type");
    Part record = consume(std::string(record_names[type < record_names.size() ? type : 0]), body);
    record.fields["flags"] = head.number("flags");
    if (record.name == "request") {
        record.fields["header"] = Bytes(slice(body, 0, record.number("header_size"), "a header"));
    }
    return record;
}

} // namespace

std::vector<Record> group_records(Line::const_iterator begin, Line::const_iterator end) {
    std::vector<Record> records;
    for (; begin != end; ++begin) {
        if (records.empty() || record_type(begin->name) < record_names.size()) {
            records.emplace_back();
        }
        records.back().push_back(*begin);
    }
    return records;
}

Bytes encode_frame(Frame frame) {
    if (frame.trailer.has("raw")) {
        return frame.trailer.bytes("raw");
    }
    Bytes payloads = frame.trailer.take_bytes("front");
    Bytes records;
    for (const auto &record : frame.records) {
        records += encode_record(record, payloads);
    }
    frame.trailer.fields.try_emplace("records_size", records.size());
    return payloads + records + encode(frame.trailer);
}

Frame decode_frame(std::string_view bytes) {
    if (bytes.size() < trailer_size) {
        throw Violation("a frame has no trailer");
    }
    Frame frame{decode("trailer", bytes.substr(bytes.size() - trailer_size)), {}};
    bytes.remove_suffix(trailer_size);
    const Number size = frame.trailer.number("records_size");
    auto records = slice(bytes, bytes.size() - size, size, "the list of records");
    bytes.remove_suffix(size);

    while (!records.empty()) {
        Part record = consume_record(records);
        if (may_have_payload(record)) {
            attach_payload(record, bytes);
        }
        frame.records.push_back({std::move(record)});
    }
    return frame;
}

} // namespace peer
