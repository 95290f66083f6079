// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"

#include "ibtrs/text.h"
#include "ibtrsctl/cli.h"

#include <fmt/format.h>

#include <cerrno>
#include <sstream>

namespace ibtrs::tests {
namespace {

namespace fs = std::filesystem;

Strings words_of(const std::string &line) {
    const auto words = split(line);
    return {words.begin(), words.end()};
}

/// The values of a repeated key are joined by blanks.
fake::Files options_of(const std::string &line) {
    fake::Files options;
    for (const std::string &word : words_of(line)) {
        std::string &value = options[word.substr(0, word.find('='))];
        value += (value.empty() ? "" : " ") + word.substr(word.find('=') + 1);
    }
    return options;
}

} // namespace

std::vector<Address> resolve_known_host(const std::string &host) {
    if (host == "store") {
        return {parse_address("2001:db8::1").value(), parse_address("192.0.2.1").value()};
    }
    if (host == "node") {
        return {parse_address("192.0.2.7").value()};
    }
    throw Error(Failure::not_found, "host " + host, "cannot be resolved", "Check the name.");
}

std::string error_of(const std::function<void()> &action) {
    try {
        action();
    } catch (const Error &error) {
        return fmt::format("{}: {} {}", code_of(error.failure), error.what(), error.next_step);
    }
    return "no error";
}

System FakeHost::system() {
    System host = System::at(tree.root());
    host.resolve = resolve_known_host;
    host.run_folder = tree.root() + "/run";
    host.write = [this](const std::string &path, std::string_view value) {
        return write(fs::path(path).lexically_relative(tree.root()), std::string(value));
    };
    host.load_module = [this](const std::string &module, const std::string &parameters) {
        loaded.push_back(module + " " + parameters);
        if (module == "ibtrs_rds") {
            tree.load_rds(options_of(parameters));
        } else {
            tree.load(module, parameters.empty() ? "1234" : options_of(parameters).at("port"));
        }
    };
    host.listen = [this]() -> EventSource {
        return [this](auto) -> std::optional<Event> {
            if (events.empty()) {
                return std::nullopt;
            }
            Event event = events.front();
            events.pop_front();
            return event;
        };
    };
    if (adjust) {
        adjust(host);
    }
    return host;
}

Outcome FakeHost::run(const Strings &words) {
    std::ostringstream out;
    std::ostringstream err;
    const int status = ibtrsctl::run(
        words, {out, err, false, colour, unicode, [this](const std::string &) { return system(); },
                [this](const std::string &line) { statuses.push_back(line); },
                [this](auto time) { on_pause(time.count()); }});
    return {status, out.str(), err.str()};
}

std::string FakeHost::text(const std::string &line) {
    const Outcome outcome = run(words_of(line));
    EXPECT_EQ(outcome.status, 0) << line << '\n' << outcome.out;
    EXPECT_EQ(outcome.err, "") << line;
    return outcome.out;
}

Json FakeHost::json(const std::string &line, int status) {
    const Outcome outcome = run(words_of("--json " + line));
    EXPECT_EQ(outcome.status, status) << line << '\n' << outcome.out;
    EXPECT_EQ(outcome.err, "") << line;
    return Json::parse(outcome.out);
}

std::string FakeHost::warning(const std::string &line) {
    const Outcome outcome = run(words_of(line));
    EXPECT_EQ(outcome.status, 0) << line << '\n' << outcome.out << outcome.err;
    EXPECT_THAT(outcome.err, testing::StartsWith("ibtrsctl: warning: ")) << line;
    return outcome.err;
}

void FakeHost::expect_failure(const std::string &line, Failure failure,
                              const std::string &message) {
    SCOPED_TRACE(line);
    const Json error = json(line, static_cast<int>(failure)).at("error");
    const std::string said = error.at("message");
    const std::string next_step = error.at("next_step");
    EXPECT_EQ(error.at("code"), code_of(failure));
    EXPECT_THAT(said, HasSubstr(message));
    EXPECT_NE(next_step, "");

    const Outcome outcome = run(words_of(line));
    EXPECT_EQ(outcome.status, static_cast<int>(failure));
    EXPECT_EQ(outcome.out, "");
    EXPECT_EQ(outcome.err, fmt::format("ibtrsctl: {}\n{}\n", said, next_step));
}

void FakeHost::populate() {
    tree.load("ibnbd_client");
    tree.load("ibnbd_server");
    tree.add_session("store");
    tree.add_path("store", "192.0.2.2,192.0.2.1");
    tree.add_path("store", "198.51.100.2,198.51.100.1");
    tree.add_device("store", "vol0");
    tree.add_export("vol0", {{"allow", "192.0.2.0/24"}, {"sessions", "store@0123abcd rw"}});
    tree.add_server_session("store@0123abcd");
    tree.add_server_path("store@0123abcd", "192.0.2.2,192.0.2.1");
}

void FakeHost::populate_rds() {
    tree.load_rds();
    tree.add_rds_peer(rds_pair, {{"state", "connected"},
                                 {"role", "client"},
                                 {"session", rds_session},
                                 {"paths", "ip:198.51.100.2,ip:198.51.100.1"}});
    tree.add_session(rds_session, {{"port", "1236"}});
    tree.add_path(rds_session, "192.0.2.2,192.0.2.1");
    tree.add_path(rds_session, "198.51.100.2,198.51.100.1");
}

int FakeHost::write(const fs::path &file, const std::string &value) {
    const std::string name = file.filename();
    const fs::path folder = file.parent_path();
    EXPECT_TRUE(tree.has(file)) << file;
    writes.push_back(name + " " + value);
    for (const auto &[beginning, error_number] : refusals) {
        if (writes.back().starts_with(beginning)) {
            return error_number;
        }
    }
    if (folder == "kernel/ibtrs_rds") {
        return change_rds_path(name == "add_path", value);
    }
    if (name == "add_export") {
        fake::Files files = options_of(value);
        files["wwid_source"] = files.contains("wwid") ? "operator" : "none";
        tree.add_export(files.at("name"), files);
    } else if (name == "map_device") {
        map(value);
    } else if (name == "unmap") {
        unmap(folder);
    } else if (name == "add_path") {
        if (has_twin(folder.filename(), "", parse_path(value))) {
            return EEXIST;
        }
        tree.add_path(folder.filename(), value);
    } else if (name == "set_source") {
        if (has_twin(folder.parent_path().parent_path().filename(), folder.filename(),
                     parse_path(value))) {
            return EEXIST;
        }
        tree.put(folder / "spec", value);
    } else if (name == "remove" || name == "remove_path") {
        tree.remove(folder);
    } else if (name == "disconnect") {
        tree.put(folder / "state", "disconnected");
        tree.put(folder / "detail", "disconnected");
    } else if (name == "heartbeat_ms" || name == "path_timeout_ms") {
        return set_timer(file, value);
    } else if (folder.filename() != "stats") {
        tree.put(file, value);
    }
    return 0;
}

bool FakeHost::has_twin(const std::string &session, const std::string &except,
                        const PathSpec &spec) const {
    return std::ranges::any_of(reader().client_session(session).paths, [&](const ClientPath &path) {
        return path.name != except && path.destination == spec.destination.text() &&
               (!spec.source || path.source == spec.source->text());
    });
}

void FakeHost::map(const std::string &options) {
    fake::Files given = options_of(options);
    const std::string session = given.at("session");
    if (!tree.has("kernel/ibtrs_client/" + session)) {
        tree.add_session(session, given);
    }
    for (const std::string &path : words_of(given["path"])) {
        tree.add_path(session, path);
    }
    tree.add_device(session, given.at("export"), {{"access", given.at("access")}});
}

void FakeHost::unmap(const fs::path &folder) {
    const std::string session = tree.get(folder / "session");
    tree.remove(folder.parent_path());
    if (std::ranges::count(reader().devices(), session, &Device::session) == 0) {
        tree.remove("kernel/ibtrs_client/" + session);
    }
}

int FakeHost::change_rds_path(bool add, const std::string &options) {
    const fake::Files given = options_of(options);
    const RdsPair pair = parse_rds_pair(given.at("local"), given.at("peer"));
    const std::string &path = given.at("path");
    const auto peer = reader().find_rds_peer(pair);
    Strings paths = peer ? peer->paths : Strings{};
    if ((std::erase(paths, path) > 0) == add) {
        return add ? EEXIST : ENOENT;
    }
    if (add) {
        paths.push_back(path);
    }
    if (paths.size() > max_further_paths) {
        return ENOSPC;
    }
    const std::string folder =
        peer ? "kernel/ibtrs_rds/peers/" + peer->name : tree.add_rds_peer(pair.text());
    tree.put(folder + "/paths", fmt::to_string(fmt::join(paths, "\n")));
    if (paths.empty() && tree.get(folder + "/state") == "idle") {
        tree.remove(folder);
    }
    return 0;
}

int FakeHost::set_timer(const fs::path &file, const std::string &value) {
    const auto wanted = [&](const char *name) {
        return std::stol(file.filename() == name ? value : tree.get(file.parent_path() / name));
    };
    if (wanted("path_timeout_ms") < 2 * wanted("heartbeat_ms")) {
        return ERANGE;
    }
    tree.put(file, value);
    return 0;
}

} // namespace ibtrs::tests
