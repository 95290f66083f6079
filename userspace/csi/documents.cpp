// SPDX-License-Identifier: GPL-2.0
#include "documents.h"

#include "calls.h"
#include "ibtrs/files.h"

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/message_differencer.h>

#include <filesystem>

namespace ibtrs::csi {

namespace util = google::protobuf::util;

bool are_equal(const Message &one, const Message &other) {
    return util::MessageDifferencer::Equivalent(one, other);
}

std::string format_document(const Message &message) {
    util::JsonPrintOptions options;
    options.preserve_proto_field_names = true;
    std::string text;
    if (const auto status = util::MessageToJsonString(message, &text, options); !status.ok()) {
        throw Refusal(Code::INTERNAL, status.ToString());
    }
    return text;
}

void parse_document(const std::string &text, const std::string &object, Message &message) {
    util::JsonParseOptions options;
    options.ignore_unknown_fields = true;
    if (const auto status = util::JsonStringToMessage(text, &message, options); !status.ok()) {
        throw Refusal(Code::INVALID_ARGUMENT,
                      fmt::format("{} cannot be understood: {}", object, status.ToString()));
    }
    const auto *field = message.GetDescriptor()->FindFieldByName("version");
    if (const int version = message.GetReflection()->GetInt32(message, field);
        version != document_version) {
        throw Refusal(
            Code::FAILED_PRECONDITION,
            fmt::format("{} has version {}. Use the release that wrote it.", object, version));
    }
}

std::vector<std::string> Documents::names() const {
    std::vector<std::string> names;
    std::error_code absent;
    for (const auto &entry : std::filesystem::directory_iterator(folder_, absent)) {
        if (entry.path().extension() == ".json") {
            names.push_back(entry.path().stem());
        }
    }
    return names;
}

bool Documents::read(const std::string &name, Message &message) const try {
    constexpr std::size_t largest_file = std::size_t{1} << 20;
    parse_document(read_file(file_of(name), largest_file), file_of(name), message);
    return true;
} catch (const Error &error) {
    if (error.error_number != ENOENT) {
        throw;
    }
    return false;
}

void Documents::write(const std::string &name, const Message &message) const {
    make_folder(folder_);
    replace_file(file_of(name), format_document(message) + "\n");
}

void Documents::erase(const std::string &name) const {
    delete_file(file_of(name));
}

} // namespace ibtrs::csi
