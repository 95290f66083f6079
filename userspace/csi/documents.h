// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <vector>

// The messages that the driver stores, as JSON. Each has a version.

namespace ibtrs::csi {

inline constexpr int document_version = 1;

using Message = google::protobuf::Message;

bool are_equal(const Message &one, const Message &other);
std::string format_document(const Message &message);
/// Throws Refusal, which names `object`, unless this release can use it.
void parse_document(const std::string &text, const std::string &object, Message &message);

/// A file for each volume.
class Documents {
public:
    explicit Documents(std::string folder) : folder_(std::move(folder)) {}

    std::vector<std::string> names() const;
    /// Returns false if there is none.
    bool read(const std::string &name, Message &message) const;
    void write(const std::string &name, const Message &message) const;
    void erase(const std::string &name) const;

private:
    std::string file_of(const std::string &name) const { return folder_ + "/" + name + ".json"; }

    std::string folder_;
};

} // namespace ibtrs::csi
