// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/reader.h"

#include "ibtrs/disks.h"
#include "ibtrs/error.h"
#include "ibtrs/fields.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "layout.h"
#include "mirror/membership.h"
#include "refusals.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <thread>

namespace ibtrs {
namespace {

using Warnings = std::vector<std::string>;

constexpr std::int64_t sector_bytes = 512;

/// A file is missing or malformed, as it is for a moment while its object comes or goes.
struct Unreadable : std::runtime_error {
    using std::runtime_error::runtime_error;
};

std::string_view first_word(std::string_view text) {
    text = trim(text);
    return text.substr(0, text.find_first_of(" \t\n:"));
}

bool parse_member(const Attribute &attribute, std::string_view text, std::string &value) {
    value = attribute.type == Type::choice ? first_word(text) : text;
    return !value.empty();
}

bool parse_member(const Attribute &, std::string_view text, std::int64_t &value) {
    const auto number = parse_number<std::int64_t>(first_word(text));
    value = number.value_or(0);
    return number.has_value();
}

bool parse_member(const Attribute &, std::string_view text, bool &value) {
    value = first_word(text) == "1";
    return value || first_word(text) == "0";
}

bool parse_member(const Attribute &attribute, std::string_view text,
                  std::vector<std::string> &entries) {
    const auto pieces = split(text, attribute.type == Type::path_list ? "\n" : ",\n");
    if (attribute.type != Type::key_list || text != "nobody") {
        entries.assign(pieces.begin(), pieces.end());
    }
    return true;
}

bool parse_member(const Attribute &, std::string_view text, std::vector<ExportUser> &users) {
    for (const std::string_view line : split(text, "\n")) {
        if (const auto words = split(line); words.size() >= 2) {
            users.push_back({std::string(words[0]), std::string(words[1])});
        }
    }
    return true;
}

bool parse_member(const Attribute &, std::string_view text, std::vector<Registrant> &registrants) {
    for (const std::string_view line : split(text, "\n")) {
        const auto words = split(line);
        if (words.size() < 2) {
            return false;
        }
        registrants.push_back({std::string(words[0]), words[1] == "1"});
        if (words.size() > 2) {
            registrants.back().peer_hostname.emplace(words[2].data(), line.data() + line.size());
        }
    }
    return true;
}

bool parse_counters(std::string_view text, Counters &counters) {
    for (const std::string_view line : split(text, "\n")) {
        const auto words = split(line);
        const auto value = words.size() >= 2 ? parse_number<std::uint64_t>(words[1]) : std::nullopt;
        if (!value) {
            return false;
        }
        counters[std::string(words[0])] = *value;
    }
    return true;
}

bool parse_member(const Attribute &, std::string_view text, Counters &counters) {
    return parse_counters(text, counters);
}

template <typename Value>
bool parse_member(const Attribute &attribute, std::string_view text, std::optional<Value> &value) {
    return text.empty() || parse_member(attribute, text, value.emplace());
}

/// Hands a file's text to `parse`, which says whether it made sense.
std::string read_parsed(const Folder &folder, std::string_view file, const auto &parse,
                        bool may_be_missing = false) {
    auto text = folder.read(file);
    if (!text && may_be_missing) {
        return "";
    }
    if (!text) {
        throw Unreadable(fmt::format("{}/{} is missing", folder.path(), file));
    }
    if (!parse(*text)) {
        throw Unreadable(fmt::format("{}/{} holds {}", folder.path(), file, in_quotes(*text)));
    }
    return std::move(*text);
}

template <typename Record> struct RecordReader {
    const Folder &folder;
    Record value{};

    void record(std::string_view) {}
    void field(std::string_view, auto, std::string_view) {}

    std::string file(const Attribute &attribute, auto member) {
        return read_parsed(
            folder, attribute.file,
            [&](std::string_view text) { return parse_member(attribute, text, value.*member); },
            !attribute.since.empty());
    }

    void explained(const Attribute &attribute, auto member, std::string_view, auto reason) {
        const std::string text = file(attribute, member);
        const std::string_view line = std::string_view(text).substr(0, text.find('\n'));
        if (const auto colon = line.find(':'); colon != std::string_view::npos) {
            value.*reason = trim(line.substr(colon + 1));
        }
    }
};

template <typename Record> Record read_record(const Folder &folder) {
    RecordReader<Record> reader{folder};
    describe(reader, Of<Record>{});
    return std::move(reader.value);
}

/// Empty if the folder is gone, or with a warning if it stays unreadable.
template <typename Read>
auto read_object(const std::string &path, Warnings &warnings, const Read &read)
    -> std::optional<std::invoke_result_t<Read, const Folder &>> {
    // Patience is for the first such object only, or a whole tree of them would take minutes.
    int tries_left = warnings.empty() ? 20 : 1;
    while (const auto folder = Folder::open(path)) {
        try {
            return read(*folder);
        } catch (const Unreadable &unreadable) {
            if (tries_left-- == 0) {
                warnings.emplace_back(unreadable.what());
                break;
            }
            std::this_thread::sleep_for(std::chrono::milliseconds(tries_left));
        }
    }
    return std::nullopt;
}

/// Calls `find` with the name of each subfolder.
template <typename Find> auto read_each(const std::string &path, const Find &find) {
    std::vector<typename std::invoke_result_t<Find, std::string>::value_type> objects;
    if (const auto parent = Folder::open(path)) {
        for (const std::string &name : parent->subfolders()) {
            if (auto object = find(name)) {
                objects.push_back(std::move(*object));
            }
        }
    }
    return objects;
}

/// Whatever a caller gives, it must not lead out of its folder.
bool is_one_folder(std::string_view name) {
    constexpr std::size_t longest = 255;
    return !name.empty() && name.size() <= longest && !name.starts_with('.') &&
           name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

template <typename Record>
std::optional<Record> read_named(const std::string &parent, std::string_view name,
                                 Warnings &warnings) {
    if (!is_one_folder(name)) {
        return std::nullopt;
    }
    auto record = read_object(fmt::format("{}/{}", parent, name), warnings, read_record<Record>);
    if (record) {
        record->name = name;
    }
    return record;
}

template <typename Session>
std::optional<Session> read_session(const std::string &parent, std::string_view name,
                                    Warnings &warnings) {
    using AnyPath = typename decltype(Session::paths)::value_type;
    auto session = read_named<Session>(parent, name, warnings);
    if (session) {
        const std::string paths = fmt::format("{}/{}/paths", parent, name);
        session->paths = read_each(paths, [&](const std::string &path) {
            return read_named<AnyPath>(paths, path, warnings);
        });
        for (Path &path : session->paths) {
            path.session = name;
        }
    }
    return session;
}

std::optional<Device> read_device(const std::string &root, std::string_view name,
                                  Warnings &warnings) {
    constexpr std::string_view prefix = "ibnbd";
    if (!name.starts_with(prefix) || !parse_number<unsigned>(name.substr(prefix.size()))) {
        return std::nullopt;
    }
    const auto folder = fmt::format("{}/block/{}/ibnbd", root, name);
    return read_object(folder, warnings, [&](const Folder &opened) {
        auto device = read_record<Device>(opened);
        device.name = name;
        device.node = "/dev/" + device.name;
        device.reason = device.failure;
        device.failure = device.state == "failed" ? device.reason : std::nullopt;
        read_parsed(opened, "../size", [&](std::string_view text) {
            const auto sectors = parse_number<std::int64_t>(text);
            return sectors && !__builtin_mul_overflow(*sectors, sector_bytes, &device.size_bytes);
        });
        return device;
    });
}

std::optional<PathStats> read_stats(const std::string &root, Side side, const Path &path,
                                    Warnings &warnings) {
    const Place place = side == Side::client ? Place::client_stats : Place::server_stats;
    return read_object(root + layout::path(side, path) + "/stats", warnings,
                       [&](const Folder &folder) {
                           PathStats stats;
                           stats.side = side == Side::client ? "client" : "server";
                           stats.session = path.session;
                           stats.path = path.name;
                           stats.state = path.state;
                           for (const Attribute &row : attributes()) {
                               if (row.place == place && row.type == Type::statistics) {
                                   read_parsed(
                                       folder, row.file,
                                       [&](std::string_view text) {
                                           return parse_stats_file(row.file, text, stats);
                                       },
                                       !row.since.empty());
                               }
                           }
                           return stats;
                       });
}

Error not_understood(std::string object, const std::string &warning) {
    return {Failure::unsupported, std::move(object), "cannot be read: " + warning,
            "Try again. If it stays so, use the ibtrsctl that came with the modules."};
}

template <typename Find>
auto required(const Find &find, const Warnings &warnings, std::string_view kind,
              std::string_view name) {
    const std::size_t earlier = warnings.size();
    if (auto object = find()) {
        return std::move(*object);
    }
    const std::string object = fmt::format("{} {}", kind, name);
    if (warnings.size() > earlier) {
        throw not_understood(object, warnings.back());
    }
    throw Error(Failure::not_found, object, "does not exist",
                fmt::format("See those that do: ibtrsctl {} list", kind));
}

std::optional<std::string> hostname_of(const std::string &root, const std::string &session) {
    const auto folder = Folder::open(root + layout::session(Side::server, session));
    const auto hostname = folder ? folder->read("peer_hostname") : std::nullopt;
    return hostname == "" ? std::nullopt : hostname;
}

std::optional<ExportLoad> read_load(const std::string &root, const std::string &name,
                                    Warnings &warnings) {
    auto load = read_object(root + layout::exported(name), warnings, [&](const Folder &folder) {
        ExportLoad found{name, {}};
        read_parsed(
            folder, "stats",
            [&](std::string_view text) { return parse_counters(text, found.counters); }, true);
        read_parsed(
            folder, "session_stats",
            [&](std::string_view text) { return parse_client_loads(text, found); }, true);
        for (auto &[session, client] : found.clients) {
            client.peer_hostname = hostname_of(root, session);
        }
        return found;
    });
    return load && !load->counters.empty() ? load : std::nullopt;
}

std::optional<Export> read_export(const std::string &root, std::string_view name,
                                  Warnings &warnings) {
    auto exported = read_named<Export>(root + layout::exports(), name, warnings);
    // The kernel takes whatever it is given for the operator's word.
    if (exported && exported->wwid.value_or("").starts_with(own_wwid_prefix)) {
        exported->wwid_source = "disk";
    }
    if (!exported) {
        return std::nullopt;
    }
    if (const auto folder = Folder::open(root + layout::exported(name))) {
        exported->mirror =
            mirror::part_of(folder->read("mirror").value_or(""), exported->wwid.value_or(""));
    }
    for (ExportUser &user : exported->sessions) {
        user.peer_hostname = hostname_of(root, user.session);
    }
    return exported;
}

std::optional<Rds> read_rds(const std::string &root, Warnings &warnings) {
    auto rds = read_object(root + layout::rds(), warnings, [&](const Folder &folder) {
        const std::string path = root + layout::rds_module() + "/parameters";
        const auto parameters = Folder::open(path);
        if (!parameters) {
            throw Unreadable(path + " is missing");
        }
        auto found = read_record<Rds>(*parameters);
        read_parsed(folder, "counters",
                    [&](std::string_view text) { return parse_counters(text, found.counters); });
        return found;
    });
    if (rds) {
        const std::string peers = root + layout::rds() + "/peers";
        rds->peers = read_each(peers, [&](const std::string &name) {
            return read_named<RdsPeer>(peers, name, warnings);
        });
    }
    return rds;
}

std::optional<std::int64_t> block_server_parameter(const std::string &root, const char *name) {
    const auto folder = Folder::open(root + "/module/ibnbd_server/parameters");
    return folder ? parse_number<std::int64_t>(folder->read(name).value_or("")) : std::nullopt;
}

} // namespace

Snapshot Reader::snapshot() {
    return {client_sessions(), devices(),     listen_port(), server_sessions(), exports(),
            find_rds(),        in_tree_rds(), find_server(), public_keys(),     tcp_port()};
}

std::vector<std::string> Reader::public_keys() {
    std::vector<std::string> keys;
    if (const auto core = Folder::open(root_ + layout::core())) {
        parse_member(attribute(Place::core, "public_keys"), core->read("public_keys").value_or(""),
                     keys);
    }
    return keys;
}

Snapshot Reader::complete_snapshot() {
    const std::size_t earlier = warnings_.size();
    Snapshot all = snapshot();
    if (warnings_.size() > earlier) {
        throw not_understood("the running configuration", warnings_.back());
    }
    return all;
}

std::vector<ClientSession> Reader::client_sessions() {
    return read_each(root_ + layout::sessions(Side::client),
                     [this](const std::string &name) { return find_client_session(name); });
}

std::vector<ServerSession> Reader::server_sessions() {
    return read_each(root_ + layout::sessions(Side::server),
                     [this](const std::string &name) { return find_server_session(name); });
}

std::vector<Export> Reader::exports() {
    return read_each(root_ + layout::exports(),
                     [&](const std::string &name) { return read_export(root_, name, warnings_); });
}

std::vector<std::string> Reader::missing_exports() {
    return read_each(root_ + layout::exports(), [&](const std::string &name) {
        const auto folder = Folder::open(root_ + layout::exported(name));
        return folder && first_word(folder->read("state").value_or("")) == "missing"
                   ? std::optional(name)
                   : std::nullopt;
    });
}

std::vector<ExportLoad> Reader::export_loads() {
    return read_each(root_ + layout::exports(),
                     [&](const std::string &name) { return read_load(root_, name, warnings_); });
}

std::optional<Export> Reader::find_export(std::string_view name) {
    return read_export(root_, name, warnings_);
}

std::vector<Device> Reader::devices() {
    return read_each(root_ + "/block", [this](const std::string &name) {
        return read_device(root_, name, warnings_);
    });
}

std::optional<std::int64_t> Reader::listen_port() {
    return block_server_parameter(root_, "port");
}

std::optional<std::int64_t> Reader::tcp_port() {
    return block_server_parameter(root_, "tcp_port");
}

std::optional<Server> Reader::find_server() {
    auto server = read_object(root_ + "/kernel/ibtrs_core/server", warnings_, read_record<Server>);
    if (const auto block = server ? Folder::open(root_ + "/kernel/ibnbd_server") : std::nullopt) {
        parse_counters(block->read("refusals").value_or(""), server->export_refusals);
    }
    return server;
}

std::optional<Rds> Reader::find_rds() {
    return read_rds(root_, warnings_);
}

bool Reader::in_tree_rds() {
    // Its folder also shows while it fails to load beside ours.
    return Folder::open(root_ + "/module/rds") && !Folder::open(root_ + layout::rds());
}

std::optional<ClientSession> Reader::find_client_session(std::string_view name) {
    auto session =
        read_session<ClientSession>(root_ + layout::sessions(Side::client), name, warnings_);
    if (session) {
        for (ClientPath &path : session->paths) {
            path.rtt_us = path.rtt_us == 0 ? std::nullopt : path.rtt_us;
        }
    }
    return session;
}

std::optional<ServerSession> Reader::find_server_session(std::string_view name) {
    return read_session<ServerSession>(root_ + layout::sessions(Side::server), name, warnings_);
}

std::optional<Device> Reader::find_device(std::string_view name) {
    constexpr std::string_view dev = "/dev/";
    const auto slash = name.find('/');
    if (name.starts_with(dev) || slash == std::string_view::npos) {
        return read_device(root_, name.substr(name.starts_with(dev) ? dev.size() : 0), warnings_);
    }
    const auto is_wanted = [&](const Device &device) {
        return device.session == name.substr(0, slash) &&
               device.export_name == name.substr(slash + 1);
    };
    // The link saves reading every disk. It may be missing while a disk comes or goes.
    std::error_code missing;
    const auto target = std::filesystem::read_symlink(root_ + layout::link(name), missing);
    if (auto device = read_device(root_, target.filename().string(), warnings_);
        device && is_wanted(*device)) {
        return device;
    }
    for (Device &device : devices()) {
        if (is_wanted(device)) {
            return std::move(device);
        }
    }
    return std::nullopt;
}

std::optional<RdsPeer> Reader::find_rds_peer(const RdsPair &pair) {
    return read_named<RdsPeer>(root_ + layout::rds() + "/peers", pair.text(), warnings_);
}

ClientSession Reader::client_session(std::string_view name) {
    return required([&] { return find_client_session(name); }, warnings_, "session", name);
}

Export Reader::export_named(std::string_view name) {
    return required([&] { return find_export(name); }, warnings_, "export", name);
}

Device Reader::device(std::string_view name) {
    return required([&] { return find_device(name); }, warnings_, "device", name);
}

Rds Reader::rds() {
    const std::size_t earlier = warnings_.size();
    if (auto found = find_rds()) {
        return std::move(*found);
    }
    if (warnings_.size() > earlier) {
        throw not_understood("module ibtrs_rds", warnings_.back());
    }
    throw rds_is_absent(in_tree_rds());
}

void Reader::require_rds() {
    // Its files are there a little longer than its sockets, while it comes and goes.
    const auto module = Folder::open(root_ + layout::rds_module());
    if (!module || module->read("initstate").value_or("live") != "live") {
        throw rds_is_absent(in_tree_rds());
    }
}

std::optional<PathStats> Reader::stats(const ClientPath &path) {
    auto stats = read_stats(root_, Side::client, path, warnings_);
    if (stats) {
        stats->rtt_us = path.rtt_us;
    }
    return stats;
}

std::optional<PathStats> Reader::stats(const ServerPath &path) {
    return read_stats(root_, Side::server, path, warnings_);
}

template <typename AnyPath>
const AnyPath &select_path(const std::vector<AnyPath> &paths, std::string_view session,
                           std::string_view wanted, const Resolver &resolve) {
    if (const auto named = std::ranges::find(paths, wanted, &Path::name); named != paths.end()) {
        return *named;
    }
    const PathSpec spec = parse_path(wanted, resolve);
    std::vector<const AnyPath *> matches;
    for (const AnyPath &path : paths) {
        // A path that never connected has no source yet, but for the one it was given.
        auto source = parse_address(path.source.value_or(""));
        if constexpr (std::is_same_v<AnyPath, ClientPath>) {
            source = source ? source : parse_path(path.spec).source;
        }
        if (parse_address(path.destination.value_or("")) == spec.destination &&
            (!spec.source || source == spec.source)) {
            matches.push_back(&path);
        }
    }
    if (matches.size() != 1) {
        throw Error(matches.empty() ? Failure::not_found : Failure::invalid,
                    fmt::format("session {}", session),
                    fmt::format("has {} path {}", matches.empty() ? "no" : "more than one", wanted),
                    fmt::format("Take a name from: ibtrsctl path list {}", session));
    }
    return *matches.front();
}

template const ClientPath &select_path(const std::vector<ClientPath> &, std::string_view,
                                       std::string_view, const Resolver &);
template const ServerPath &select_path(const std::vector<ServerPath> &, std::string_view,
                                       std::string_view, const Resolver &);

} // namespace ibtrs
