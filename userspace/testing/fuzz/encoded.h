// SPDX-License-Identifier: GPL-2.0
// Room for what an encoder of kernel/wire/ writes.
#pragma once

#include <array>

#include "check.h"
#include "wire/cursor.h"

namespace fuzz {

class Encoded {
public:
    /// Calls the encoder with a cursor and the arguments.
    template <class Encoder, class... Arguments>
    explicit Encoded(Encoder encoder, const Arguments &...arguments) {
        auto out = ibtrs_cursor(buffer_.data(), buffer_.size());
        encoder(&out, arguments...);
        require(!out.overrun, "what was decoded fits when it is encoded");
        size_ = buffer_.size() - out.left;
    }

    Bytes bytes() const { return bytes_at(buffer_.data(), size_); }

private:
    std::array<__u8, 4096> buffer_;
    std::size_t size_;
};

inline struct ibtrs_cursor cursor_over(Bytes bytes) {
    return ibtrs_cursor(bytes.data(), bytes.size());
}

inline Bytes rest_of(const struct ibtrs_cursor &cursor) {
    return bytes_at(cursor.at, cursor.left);
}

template <std::size_t size> Bytes text_in(const char (&text)[size]) {
    require(strnlen(text, size) < size, "text is terminated");
    return text;
}

/// Whether a text of fewer than `limit` bytes starts at `at`, which then moves past it.
inline bool skip_text(Bytes bytes, std::size_t &at, std::size_t limit) {
    if (at >= bytes.size()) {
        return false;
    }
    const std::size_t length = number_at(bytes, at, 1);
    const Bytes text = bytes.substr(at + 1, length);
    at += 1 + length;
    return text.size() == length && length < limit && text.find('\0') == Bytes::npos;
}

/// Whether the mark of an addition is at `at`, which then moves past it.
inline bool skip_mark(Bytes bytes, std::size_t &at) {
    const bool marked = at <= bytes.size() && bytes.substr(at).starts_with("v1.1");
    at += 4;
    return marked;
}

} // namespace fuzz
