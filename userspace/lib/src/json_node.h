// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/attributes.h"
#include "ibtrs/error.h"
#include "ibtrs/text.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

// Reading the JSON that this library stores, with errors that say where a mistake is.

namespace ibtrs {

using Json = nlohmann::ordered_json;

/// A value and where it stands, like "sessions[0].tos". Its errors name that place.
class Node {
public:
    Node(const Json &value, std::string key) : value_(&value), key_(std::move(key)) {}

    const std::string &key() const { return key_; }

    [[noreturn]] void refuse(const std::string &cause, const std::string &next_step) const {
        throw Error(Failure::invalid, key_.empty() ? "the top level" : key_, cause, next_step);
    }

    void expect_keys(const std::vector<std::string_view> &known) const {
        expect_object();
        for (const auto &item : value_->items()) {
            if (std::ranges::find(known, item.key()) == known.end()) {
                refuse("has the unknown key " + in_quotes(item.key()),
                       fmt::format("The keys here are {}.", fmt::join(known, ", ")));
            }
        }
    }

    /// A null counts as absent.
    std::optional<Node> find(std::string_view name) const {
        expect_object();
        const auto found = value_->find(std::string(name));
        if (found == value_->end() || found->is_null()) {
            return std::nullopt;
        }
        return Node(*found, fmt::format("{}{}{}", key_, key_.empty() ? "" : ".", name));
    }

    Node at(std::string_view name) const {
        auto found = find(name);
        if (!found) {
            refuse("lacks the key " + in_quotes(name), "Add it. `ibtrsctl save` shows the form.");
        }
        return *found;
    }

    std::vector<Node> items() const {
        if (!value_->is_array()) {
            refuse("is not a list", "Put its entries between [ and ].");
        }
        std::vector<Node> nodes;
        for (const Json &item : *value_) {
            nodes.emplace_back(item, fmt::format("{}[{}]", key_, nodes.size()));
        }
        return nodes;
    }

    /// A lone string stands for a list of one.
    std::vector<Node> items_or_self() const {
        return value_->is_string() ? std::vector{*this} : items();
    }

    std::string text() const {
        if (!value_->is_string()) {
            refuse("is not a string", "Put it in quotes.");
        }
        return value_->get<std::string>();
    }

    /// 200, 200.0 and "200" are all the same.
    std::string scalar() const {
        if (value_->is_number_float()) {
            return fmt::to_string(value_->get<double>());
        }
        return value_->is_string() ? text() : value_->dump();
    }

    std::string checked(const Attribute &attribute) const {
        const bool is_text = attribute.type == Type::name || attribute.type == Type::wwid ||
                             attribute.type == Type::device || attribute.type == Type::target ||
                             attribute.type == Type::key;
        return checked_value(attribute, is_text ? text() : scalar(), key_);
    }

    /// The member that an attribute describes, or its initial value.
    std::string setting(Place place, std::string_view file) const {
        const Attribute &row = attribute(place, file);
        const auto member = find(row.key());
        return member ? member->checked(row) : std::string(row.initial);
    }

    /// Runs a parser that knows nothing of keys, and adds this one to its complaint.
    auto parsed(const auto &parse) const {
        try {
            return parse();
        } catch (const Error &error) {
            refuse(fmt::format("is wrong: {}", error.what()), error.next_step);
        }
    }

private:
    void expect_object() const {
        if (!value_->is_object()) {
            refuse("is not an object", "Put its keys between { and }.");
        }
    }

    const Json *value_;
    std::string key_;
};

/// Takes strict JSON. An error starts with `origin`.
Json parse_json(const std::string &text, const std::string &origin);

std::string name_at(const Node &node, std::string_view key);
std::vector<std::string> texts_of(const Node &list);

void add_unless_usual(Json &json, const char *key, const auto &value, const auto &usual) {
    if (value != usual) {
        json[key] = value;
    }
}

} // namespace ibtrs
