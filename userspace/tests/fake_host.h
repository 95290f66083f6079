// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "fake/tree.h"
#include "ibtrs/error.h"
#include "ibtrs/reader.h"
#include "ibtrs/system.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <deque>
#include <map>
#include <string>
#include <vector>

namespace ibtrs::tests {

using Json = nlohmann::json;
using Strings = std::vector<std::string>;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

struct Outcome {
    int status;
    std::string out;
    std::string err;
};

/// Knows the hosts "store" (IPv6 and IPv4) and "node" (IPv4), and asks nobody.
std::vector<Address> resolve_known_host(const std::string &host);

/// The error that an action must throw, as "<code>: <message> <next step>".
std::string error_of(const std::function<void()> &action);

/// A fake tree that reacts to writes as the modules do, and ibtrsctl on top of it.
class FakeHost : public testing::Test {
protected:
    System system();
    Reader reader() const { return Reader(tree.root()); }

    Outcome run(const Strings &words);
    /// The line is split at blanks. It must succeed, with nothing on standard error.
    std::string text(const std::string &line);
    Json json(const std::string &line, int status = 0);
    /// The line must succeed with a warning. Returns its standard error.
    std::string warning(const std::string &line);
    /// The line must fail like this, in words and in JSON alike.
    void expect_failure(const std::string &line, Failure failure, const std::string &message);

    /// Session "store" with two paths and the disk ibnbd0, which this host also serves.
    void populate();

    /// ibtrs_rds with one peer, whose client this host is, over its first path and a further one.
    void populate_rds();

    fake::Tree tree;
    Strings writes;                      ///< "<file's name> <value>"
    Strings loaded;                      ///< "<module> <parameters>"
    std::map<std::string, int> refusals; ///< an errno for writes that start like this
    std::deque<Event> events;
    Strings statuses;                             ///< what systemd was told
    std::function<void(double seconds)> on_pause; ///< stands in for the passing of time
    std::function<void(System &)> adjust;         ///< stands in for more of the machine
    bool colour = false;
    bool unicode = false;

    const std::string session_folder = "kernel/ibtrs_client/store";
    const std::string first_path = session_folder + "/paths/ip:192.0.2.1";
    const std::string second_path = session_folder + "/paths/ip:198.51.100.1";
    const std::string served_folder = "kernel/ibtrs_server/store@0123abcd";
    const std::string rds_pair = "ip:192.0.2.2@ip:192.0.2.1";
    const std::string rds_peer = "kernel/ibtrs_rds/peers/" + rds_pair;
    const std::string rds_session = "rds-192.0.2.2-192.0.2.1";

private:
    int write(const std::filesystem::path &file, const std::string &value);
    bool has_twin(const std::string &session, const std::string &except,
                  const PathSpec &spec) const;
    void map(const std::string &options);
    void unmap(const std::filesystem::path &folder);
    int change_rds_path(bool add, const std::string &options);
    int set_timer(const std::filesystem::path &file, const std::string &value);
};

} // namespace ibtrs::tests
