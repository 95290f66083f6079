// SPDX-License-Identifier: GPL-2.0
#include "json_node.h"

namespace ibtrs {

Json parse_json(const std::string &text, const std::string &origin) {
    if (trim(text).empty()) {
        throw Error(Failure::bad_config, origin, "is empty", "`ibtrsctl save` shows the form.");
    }
    const auto not_json = [](const std::string &object, std::string_view message) {
        // The library's own prefix ends with a dash or a bracket, and its quotation can be huge.
        const auto dash = message.find(" - ");
        message.remove_prefix(dash != std::string_view::npos ? dash + 3 : message.find("] ") + 2);
        return Error(Failure::bad_config, object,
                     "is not JSON: " + printable(message.substr(0, 160)),
                     "Check the quotes, commas and brackets up to there.");
    };
    try {
        return Json::parse(text);
    } catch (const Json::parse_error &error) {
        const auto before = std::string_view(text).substr(0, error.byte - 1);
        throw not_json(fmt::format("{}: line {}", origin, 1 + std::ranges::count(before, '\n')),
                       error.what());
    } catch (const Json::out_of_range &error) {
        throw not_json(origin, error.what());
    }
}

std::string name_at(const Node &node, std::string_view key) {
    return node.at(key).checked(attribute(Place::block_device, "session"));
}

std::vector<std::string> texts_of(const Node &list) {
    std::vector<std::string> texts;
    for (const Node &entry : list.items_or_self()) {
        texts.push_back(entry.text());
    }
    return texts;
}

} // namespace ibtrs
