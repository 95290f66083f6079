// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/json.h"

#include <nlohmann/json.hpp>

namespace ibtrsctl {
namespace {

using Json = nlohmann::ordered_json;

template <typename Value> Json json_of(const Value &value);

template <typename Value> Json json_of(const std::optional<Value> &value) {
    return value ? json_of(*value) : Json();
}

template <typename Value> Json json_of(const std::vector<Value> &values) {
    Json::array_t list;
    list.reserve(values.size());
    for (const Value &value : values) {
        list.push_back(json_of(value));
    }
    return list;
}

template <typename Record> struct JsonWriter {
    const Record &value;
    Json::object_t object{};
    std::string_view name{};

    void record(std::string_view record_name) {
        // The keys are const, so a growing object would copy every value below it.
        constexpr std::size_t usual_most_keys = 16;
        object.reserve(usual_most_keys);
        name = record_name;
    }
    void field(std::string_view key, auto member, std::string_view) {
        object.emplace_back(key, json_of(value.*member));
    }
    void file(const Attribute &attribute, auto member) { field(attribute.key(), member, {}); }
    void explained(const Attribute &attribute, auto member, std::string_view key, auto reason) {
        file(attribute, member);
        field(key, reason, {});
    }
};

template <typename Value> Json json_of(const Value &value) {
    if constexpr (std::is_constructible_v<Json, Value>) {
        return Json(value);
    } else {
        JsonWriter<Value> writer{value};
        describe(writer, Of<Value>{});
        return Json(std::move(writer.object));
    }
}

} // namespace

std::string to_json(const Report &report, const std::vector<std::string> &warnings, Layout layout) {
    const auto document = [&]<typename Record>(const Record &record) {
        JsonWriter<Record> writer{record};
        writer.object.emplace_back("kind", nullptr);
        describe(writer, Of<Record>{});
        writer.object.front().second = writer.name;
        writer.object.emplace_back("warnings", warnings);
        return Json(std::move(writer.object));
    };
    const int indent = layout == Layout::indented ? 2 : -1;
    return std::visit(document, report).dump(indent, ' ', true, Json::error_handler_t::replace) +
           "\n";
}

} // namespace ibtrsctl
