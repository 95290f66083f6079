// SPDX-License-Identifier: GPL-2.0
#include "generate.h"
#include "ibtrs/config.h"
#include "ibtrsctl/reports.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace ibtrsctl {
namespace {

using Schema = nlohmann::ordered_json;

Schema typed(const char *type) {
    Schema schema;
    schema["type"] = type;
    return schema;
}

Schema described(Schema schema, std::string_view description) {
    schema["description"] = description;
    return schema;
}

Schema list_of(Schema item) {
    Schema schema = typed("array");
    schema["items"] = std::move(item);
    return schema;
}

Schema reference(std::string_view name) {
    Schema schema;
    schema["$ref"] = fmt::format("#/$defs/{}", name);
    return schema;
}

std::vector<std::string> choice_names(const Attribute &attribute) {
    std::vector<std::string> names;
    for (const Choice &choice : attribute.choices) {
        names.emplace_back(choice.name);
    }
    return names;
}

Schema schema_head(const char *title, const std::string &description) {
    Schema schema;
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema";
    schema["$comment"] = generated_notice;
    schema["title"] = title;
    return described(schema, description);
}

/// Derives the schemas of C++ types, and keeps those of records as definitions.
class Definitions {
public:
    template <typename Value> Schema of(Of<Value>) {
        if constexpr (std::is_same_v<Value, bool>) {
            return typed("boolean");
        } else if constexpr (std::is_arithmetic_v<Value>) {
            return typed(std::is_integral_v<Value> ? "integer" : "number");
        } else if constexpr (std::is_same_v<Value, std::string>) {
            return typed("string");
        } else {
            return reference(define<Value>(false));
        }
    }

    template <typename Value> Schema of(Of<std::optional<Value>>) {
        Schema schema = of(Of<Value>{});
        if (schema.contains("type")) {
            schema["type"] = Schema::array({schema["type"], "null"});
            return schema;
        }
        Schema either;
        either["anyOf"] = Schema::array({schema, typed("null")});
        return either;
    }

    template <typename Value> Schema of(Of<std::vector<Value>>) { return list_of(of(Of<Value>{})); }

    template <typename Value> Schema of(Of<std::map<std::string, Value>>) {
        Schema schema = typed("object");
        schema["additionalProperties"] = of(Of<Value>{});
        return schema;
    }

    template <typename... Reports> Schema of(Of<std::variant<Reports...>>) {
        return Schema::array({reference(define<Reports>(true))...});
    }

    Schema all = Schema::object();

private:
    struct Lister {
        Definitions &definitions;
        bool is_document;
        std::string name{};
        Schema schema = typed("object");

        void record(std::string_view record_name) {
            name = record_name;
            if (is_document) {
                add("kind", typed("string"), "Which document this is.")["const"] = name;
                add("warnings", list_of(typed("string")),
                    "What looks wrong, and why any object was left out.");
            }
        }
        template <typename Value, typename Record>
        Schema &field(std::string_view key, Value Record::*, std::string_view meaning) {
            return add(key, definitions.of(Of<Value>{}), meaning);
        }
        void file(const Attribute &attribute, auto member) {
            Schema &property = field(attribute.key(), member, attribute.meaning());
            // Not an enum: a newer module may have more.
            if (!attribute.choices.empty()) {
                property["examples"] = choice_names(attribute);
            }
        }
        void explained(const Attribute &attribute, auto member, std::string_view key, auto reason) {
            file(attribute, member);
            field(key, reason, "The cause in words, if there is one.");
        }
        Schema &add(std::string_view key, Schema type, std::string_view meaning) {
            schema["required"].push_back(key);
            return schema["properties"][std::string(key)] = described(std::move(type), meaning);
        }
    };

    template <typename Record> std::string define(bool is_document) {
        Lister lister{*this, is_document};
        describe(lister, Of<Record>{});
        all[lister.name] = lister.schema;
        return lister.name;
    }
};

/// What the table allows for a value in a configuration.
Schema value_schema(const Attribute &attribute) {
    Schema schema = typed("string");
    const std::string initial(attribute.initial);
    Schema initial_value = initial;
    if (attribute.type == Type::integer) {
        schema = typed("integer");
        schema["minimum"] = attribute.range.least;
        if (attribute.range.bounded()) {
            schema["maximum"] = attribute.range.most;
        }
        initial_value = initial.empty() ? 0 : std::stoll(initial);
    } else if (attribute.type == Type::bytes) {
        schema = typed("integer");
        schema["anyOf"] = Schema::array({{{"const", 0}}, {{"minimum", attribute.range.least}}});
        schema["maximum"] = attribute.range.most;
        initial_value = 0;
    } else if (attribute.type == Type::boolean) {
        schema = typed("boolean");
        initial_value = initial == "1";
    } else if (attribute.type == Type::choice) {
        schema["enum"] = choice_names(attribute);
    } else if (attribute.type == Type::name) {
        schema["pattern"] = "^[A-Za-z0-9][A-Za-z0-9_.:@-]{0,62}$";
    } else if (attribute.type == Type::key) {
        schema["pattern"] = "^[0-9A-Fa-f]{64}$";
    } else if (attribute.type == Type::target) {
        schema["pattern"] = "^([A-Za-z0-9][A-Za-z0-9_.:@-]{0,62}|/[A-Za-z0-9_.:@+/-]{0,118})$";
    }
    if (!initial.empty()) {
        schema["default"] = initial_value;
    }
    return described(schema, attribute.meaning());
}

Schema closed_object(Schema schema, const std::vector<std::string> &required, Place place,
                     const std::vector<std::string_view> &files) {
    schema["type"] = "object";
    schema["required"] = required;
    schema["additionalProperties"] = false;
    for (const std::string_view file : files) {
        const Attribute &row = attribute(place, file);
        schema["properties"][std::string(row.key())] = value_schema(row);
    }
    return schema;
}

Schema strings(std::size_t most, std::string_view description) {
    Schema schema = list_of(typed("string"));
    schema["maxItems"] = most;
    return described(schema, description);
}

Schema export_config_schema() {
    Schema schema =
        closed_object({}, {"name", "device", "allow"}, Place::block_export,
                      {"device", "access", "shared", "rtrs", "wwid", "disk_id", "takeover",
                       "stall_timeout_s", "min_protect", "tcp", "max_iops", "max_bandwidth"});
    schema["properties"]["allow_keys"] =
        strings(max_allowed_keys, "The public keys that may use it. An empty list allows nobody.");
    schema["properties"]["name"] = value_schema(attribute(Place::block_device, "session"));
    schema["properties"]["allow"] =
        strings(max_allow_entries, "Networks, addresses and host names, or any.");
    return schema;
}

Schema session_config_schema() {
    std::vector<std::string_view> files{"port",       "protocol", "poll_queues",
                                        "server_key", "protect",  "tcp_port"};
    for (const Attribute *setting : settings_of(Place::client_session)) {
        files.push_back(setting->file);
    }
    Schema schema = closed_object({}, {"name", "paths", "devices"}, Place::client_session, files);
    Schema &properties = schema["properties"];
    properties["name"] = described(value_schema(attribute(Place::block_device, "session")),
                                   "The name of the session.");
    properties["paths"] = strings(max_paths, "Each is [<source>,]<destination>.");
    Schema priority = closed_object({}, {"path", "priority"}, Place::client_path, {"priority"});
    priority["properties"]["path"] = described(typed("string"), "One of the session's paths.");
    properties["priorities"] =
        described(list_of(priority), "For paths that do not have the usual.");
    properties["devices"] = list_of(closed_object(
        {}, {"export"}, Place::block_device,
        {"export", "access", "no_path_timeout_s", "stall_timeout_s", "io_timeout_s"}));
    properties["devices"]["minItems"] = 1;
    return schema;
}

Schema mirror_config_schema() {
    Schema schema = closed_object({}, {"name", "legs"}, Place::block_device, {});
    Schema &properties = schema["properties"];
    properties["name"] = described(typed("string"), "The name that it was made with.");
    properties["legs"] = strings(3, "Each is <session>/<export>.");
    properties["witness"] = described(typed("string"), "Named likewise.");
    return schema;
}

Schema rds_config_schema() {
    Schema peer = closed_object({}, {"local_addr", "peer_addr", "paths"}, Place::rds_peer,
                                {"local_addr", "peer_addr"});
    peer["properties"]["paths"] =
        strings(max_further_paths, "The further paths. Each is [<source>,]<destination>.");
    Schema schema = closed_object({}, {}, Place::rds_parameters, {"port", "carriers", "tcp_port"});
    Schema &properties = schema["properties"];
    properties["allow"] =
        strings(max_allow_entries,
                "Networks, addresses and host names, or any. If absent, it is left as it is.");
    properties["keys"] =
        strings(max_rds_keys, "Each is <network>=<key>. If absent, they are left as they are.");
    properties["peers"] = described(
        list_of(peer), "All peers that have further paths. If absent, they are left as they are.");
    return schema;
}

} // namespace

std::string output_schema() {
    Definitions definitions;
    Schema schema = schema_head("What ibtrsctl prints with --json",
                                "Every key is always present, and null if it has no value. Later "
                                "releases may add keys and states, but change or remove none.");
    schema["oneOf"] = definitions.of(Of<Report>{});
    schema["$defs"] = definitions.all;
    for (const FailureInfo &failure : failures()) {
        schema["$defs"]["error_details"]["properties"]["code"]["examples"].push_back(failure.code);
    }
    return schema.dump(2) + "\n";
}

std::string config_schema() {
    Schema schema = closed_object(
        schema_head("The configuration of ibtrsctl save and apply",
                    "This is the form that save writes. apply also takes looser spellings."),
        {"version"}, Place::block_server_parameters, {"port", "tcp_port"});
    Schema &properties = schema["properties"];
    properties["$schema"] = described(typed("string"), "For editors. It is passed over.");
    properties["version"]["enum"] = {config_version, latest_config_version};
    properties["exports"] = described(list_of(export_config_schema()),
                                      "All exports. If absent, they are left as they are.");
    properties["sessions"] =
        described(list_of(session_config_schema()),
                  "All sessions that have disks. If absent, they are left as they are.");
    properties["mirrors"] =
        described(list_of(mirror_config_schema()),
                  "All mirrors that are to be started. If absent, they are left as they are.");
    properties["rds"] = described(rds_config_schema(),
                                  "Loads ibtrs_rds. If absent, it is neither loaded nor changed.");
    return schema.dump(2) + "\n";
}

std::string attribute_table_json() {
    Schema table;
    for (const Attribute &row : attributes()) {
        const auto place = std::ranges::find(places(), row.place, &PlaceInfo::place);
        Schema &entry = table[fmt::format("/sys/{}/{}", place->folder, row.file)];
        const bool plain = row.type == Type::integer || row.type == Type::choice ||
                           row.type == Type::boolean || row.type == Type::name ||
                           row.type == Type::target;
        entry["mode"] = row.access == Access::read_write   ? 0644
                        : row.access == Access::root_reads ? 0400
                        : row.access == Access::write_only ? 0200
                                                           : 0444;
        entry["action"] = row.type == Type::action;
        entry["description"] = row.description;
        entry["value"] = plain ? value_schema(row) : Schema();
    }
    return table.dump(2) + "\n";
}

} // namespace ibtrsctl
