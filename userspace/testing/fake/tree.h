// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/attributes.h"

#include <filesystem>
#include <map>
#include <string>

namespace ibtrs::fake {

using Files = std::map<std::string, std::string>;

/// A temporary folder laid out like sysfs, for the tests and the benchmark.
/// Each add_ takes the files that differ from a healthy object's, and returns the new folder.
class Tree {
public:
    Tree();
    Tree(const Tree &) = delete;
    Tree(Tree &&) = delete;
    Tree &operator=(const Tree &) = delete;
    Tree &operator=(Tree &&) = delete;
    ~Tree();

    std::string root() const { return root_; }

    /// What is added from now on has only the files that the modules of 0.1 have.
    void act_as_first_release() { first_release_ = true; }

    // Names are relative to the root, and the last newline is implied.
    void put(const std::string &file, const std::string &content) const;
    std::string get(const std::string &file) const;
    bool has(const std::string &name) const;
    void remove(const std::string &name) const;

    std::string add_session(const std::string &name, const Files &files = {}) const;
    std::string add_path(const std::string &session, const std::string &spec,
                         const Files &files = {}) const;
    std::string add_server_session(const std::string &name, const Files &files = {}) const;
    std::string add_server_path(const std::string &session, const std::string &spec) const;
    std::string add_export(const std::string &name, const Files &files = {}) const;
    /// Takes the lowest free number.
    std::string add_device(const std::string &session, const std::string &export_name,
                           const Files &files = {}) const;
    void load(const std::string &module, const std::string &port = "1234") const;
    std::string load_transport_server(const Files &files = {}) const;
    void load_rds(const Files &parameters = {}) const;
    /// An idle one. The pair is written as its folder is named.
    std::string add_rds_peer(const std::string &pair, const Files &files = {}) const;

private:
    std::string fill(Place place, const std::string &folder, Files files, Files usual = {}) const;

    std::filesystem::path root_;
    bool first_release_ = false;
};

} // namespace ibtrs::fake
