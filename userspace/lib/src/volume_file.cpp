// SPDX-License-Identifier: GPL-2.0
#include "volume_file.h"

#include "export_json.h"
#include "ibtrs/config.h"
#include "ibtrs/files.h"
#include "ibtrs/volumes.h"
#include "strict_json.h"

#include <filesystem>
#include <set>

namespace ibtrs {
namespace {

constexpr int volume_file_version = 1;
constexpr std::string_view volume_file_ending = ".json";

std::string path_of(const System &system, std::string_view name) {
    return fmt::format("{}/{}{}", system.volume_folder, name, volume_file_ending);
}

bool is_lvm_word(std::string_view text, std::string_view marks) {
    return !text.empty() && text.size() < 128 && !text.starts_with('-') && !text.starts_with('.') &&
           std::ranges::all_of(lower_case(text), [&](char letter) {
               return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
                      marks.find(letter) != std::string_view::npos;
           });
}

/// A + is left out so that a rollback has a name that no volume can take.
bool is_volume_name(std::string_view name) {
    return is_lvm_word(name, "_.-") && name.size() <= 63 && !name.starts_with('_');
}

VolumeFile parse_volume(const Node &top) {
    if (const Node version = top.at("version");
        version.scalar() != std::to_string(volume_file_version)) {
        version.refuse("cannot be " + in_quotes(version.scalar()),
                       fmt::format("This release reads version {}.", volume_file_version));
    }
    top.expect_keys({"version", "pool", "id", "origin_id", "tag", "size_bytes", "is_snapshot",
                     "origin", "pending", "source_tag", "replaced_tag", "listen_port", "tcp_port",
                     "export"});
    const auto word = [&](const char *key) {
        return top.find(key) ? std::optional(name_at(top, key)) : std::nullopt;
    };
    const auto port = [&](const char *key, const char *file) {
        return top.find(key)
                   ? std::optional(std::stoll(top.setting(Place::block_server_parameters, file)))
                   : std::nullopt;
    };
    const auto is_snapshot = top.find("is_snapshot");
    return {.pool = checked_pool(top.at("pool").text()),
            .id = name_at(top, "id"),
            .tag = name_at(top, "tag"),
            .size_bytes =
                std::stoll(top.at("size_bytes").checked(attribute(Place::block_export, "size"))),
            .is_snapshot = is_snapshot && is_snapshot->scalar() == "true",
            .origin = word("origin"),
            .origin_id = word("origin_id"),
            .pending = word("pending"),
            .source_tag = word("source_tag"),
            .replaced_tag = word("replaced_tag"),
            .listen_port = port("listen_port", "port"),
            .tcp_port = port("tcp_port", "tcp_port"),
            .spec = parse_export(top.at("export"), {})};
}

Json volume_json(const VolumeFile &file) {
    Json json{{"version", volume_file_version},
              {"pool", file.pool.text()},
              {"id", file.id},
              {"tag", file.tag},
              {"size_bytes", file.size_bytes}};
    const auto add = [&](const char *key, const auto &value) {
        if (value) {
            json[key] = *value;
        }
    };
    add_unless_usual(json, "is_snapshot", file.is_snapshot, false);
    add("origin", file.origin);
    add("origin_id", file.origin_id);
    add("pending", file.pending);
    add("source_tag", file.source_tag);
    add("replaced_tag", file.replaced_tag);
    add("listen_port", file.listen_port);
    add("tcp_port", file.tcp_port);
    json["export"] = export_json(file.spec);
    return json;
}

} // namespace

std::string checked_volume_name(std::string_view name) {
    if (!is_volume_name(name)) {
        throw Error(Failure::invalid, "a volume's name", "cannot be " + in_quotes(name),
                    "Give 1 to 63 letters, digits or _.- that start with a letter or digit.");
    }
    return std::string(name);
}

LvmName checked_pool(std::string_view text) {
    const std::string_view names = text.substr(text.starts_with("/dev/") ? 5 : 0);
    const auto slash = std::min(names.find('/'), names.size());
    LvmName pool{std::string(names.substr(0, slash)),
                 std::string(names.substr(std::min(slash + 1, names.size())))};
    if (!is_lvm_word(pool.group, "_.-+") || !is_lvm_word(pool.volume, "_.-+")) {
        throw Error(Failure::invalid, "the pool", "cannot be " + in_quotes(text),
                    "Give a volume group and its thin pool, like vg0/thin.");
    }
    return pool;
}

bool is_volume(const System &system, std::string_view name) {
    std::error_code ignored;
    return !system.volume_folder.empty() && is_volume_name(name) &&
           std::filesystem::exists(path_of(system, name), ignored);
}

std::optional<VolumeFile> find_volume_file(const System &system, std::string_view name) {
    if (!is_volume(system, name)) {
        return std::nullopt;
    }
    const std::string path = path_of(system, name);
    const Json json = parse_json(strict_json(read_file(path, max_config_bytes + 1), path), path);
    try {
        VolumeFile file = parse_volume(Node(json, ""));
        // A copy has the original's tag, so removing it would remove the original's data.
        if (file.name() != name) {
            throw Error(Failure::invalid, "export.name", "is not the file's own",
                        "Give the file its name back, or delete it if it is a copy.");
        }
        return file;
    } catch (const Error &error) {
        throw Error(Failure::bad_config, path + ": " + error.object, error.cause, error.next_step);
    }
}

VolumeFile volume_file(const System &system, std::string_view name) {
    auto file = find_volume_file(system, checked_volume_name(name));
    if (!file) {
        throw Error(Failure::not_found, fmt::format("volume {}", name), "does not exist",
                    "See those that do: ibtrsctl volume list");
    }
    return std::move(*file);
}

VolumeFiles read_volume_files(const System &system) {
    std::set<std::string> names;
    std::error_code ignored;
    for (const auto &entry : std::filesystem::directory_iterator(system.volume_folder, ignored)) {
        if (entry.path().extension() == volume_file_ending) {
            names.insert(entry.path().stem());
        }
    }
    VolumeFiles files;
    for (const std::string &name : names) {
        try {
            if (auto file = find_volume_file(system, name)) {
                files.sound.push_back(std::move(*file));
            }
        } catch (const Error &error) {
            files.faulty.emplace(name, error);
        }
    }
    return files;
}

void write_volume_file(const System &system, const VolumeFile &file) {
    make_folder(system.volume_folder);
    replace_file(path_of(system, file.name()), volume_json(file).dump(2) + "\n");
}

void delete_volume_file(const System &system, const std::string &name) {
    delete_file(path_of(system, name));
}

std::vector<Pool> pools_of(const System &system, const VolumeFiles &files) {
    std::set<std::string> names;
    for (const VolumeFile &file : files.sound) {
        names.insert(file.pool.text());
    }
    std::vector<Pool> pools;
    pools.reserve(names.size());
    for (const std::string &name : names) {
        pools.push_back(system.examine_pool ? system.examine_pool(name) : Pool{name, "unknown"});
    }
    return pools;
}

} // namespace ibtrs
