// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ibtrs {

/// The folder that an attribute lives in.
enum class Place {
    client_session,
    client_path,
    client_stats,
    server_session,
    server_path,
    server_stats,
    block_server,
    block_export,
    block_client,
    block_device,
    rds,
    rds_peer,
    core_parameters,
    client_parameters,
    server_parameters,
    block_server_parameters,
    rds_parameters,
    core,
    server,
    block_client_parameters,
};

struct PlaceInfo {
    Place place;
    std::string_view module;
    std::string_view folder; ///< below the root of sysfs, with <placeholders>
};

enum class Access { read_only, read_write, root_reads, write_only };

enum class Type {
    text,
    name,
    wwid,
    device,
    target, ///< an export's name, or for RNBD the path of a device
    integer,
    boolean,
    choice, ///< only the first word counts
    address,
    path,
    path_list,
    allow_list,
    user_list,
    action, ///< reads as a usage line
    statistics,
    counters, ///< unlike statistics, never reset
    link,
    key,
    key_list,
    bytes, ///< 0, or a number in the range. People may write it like 200M
};

struct Choice {
    std::string_view name;
    std::string_view aliases{}; ///< separated by blanks
};

struct Range {
    std::int64_t least = 0;
    std::int64_t most = std::numeric_limits<std::int64_t>::max();

    bool bounded() const { return most != Range{}.most; }
};

struct Attribute {
    Place place;
    std::string_view file;
    Access access;
    Type type;
    std::string_view description; ///< the meaning, then maybe a line on the form of the file
    Range range{};
    std::span<const Choice> choices{};
    std::string_view initial{};
    std::string_view json_key{}; ///< where the file's name lacks a unit or would mislead
    std::string_view since{};    ///< the release that added it, so older modules may lack it

    std::string_view meaning() const { return description.substr(0, description.find('\n')); }
    std::string_view key() const { return json_key.empty() ? file : json_key; }
};

/// Every file that the modules put in sysfs.
std::span<const Attribute> attributes();
std::span<const PlaceInfo> places();

/// Throws std::logic_error for a file that is not in the table.
const Attribute &attribute(Place place, std::string_view file);

/// The attributes of a place that hold a writable number or choice.
std::vector<const Attribute *> settings_of(Place place);

/// What an attribute takes, in words: "a whole number from 0 to 255".
std::string accepted_values(const Attribute &attribute);

/// Checks a person's value, and spells it as the kernel does. An error names it as `object`.
std::string checked_value(const Attribute &attribute, std::string_view value,
                          std::string_view object);

/// The same for the name of a session or an export.
std::string checked_name(std::string_view name, std::string_view object);

} // namespace ibtrs
