// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/address.h"
#include "ibtrs/system.h"

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A public key is 64 hexadecimal digits. No function here returns a private one.

namespace ibtrs {

inline constexpr std::size_t max_allowed_keys = 48;
inline constexpr std::size_t max_rds_keys = 32;

/// Whom an export asks for: anybody if this is absent, and nobody if it is empty.
using AllowedKeys = std::optional<std::vector<std::string>>;

/// In lower case. An error names it as `object` and never quotes it, since it may be a secret.
std::string checked_key(std::string_view text, const std::string &object);

/// Comma lists of keys, or `none`, or `nobody`. The result is sorted.
AllowedKeys parse_key_list(const std::vector<std::string> &lists, const std::string &object);

/// What parse_key_list() and the kernel take.
std::string key_list_text(const AllowedKeys &keys);

/// Comma lists of `<network, address or host>=<key>`, or `none`, as `<network>/<bits>=<key>`.
std::vector<std::string> parse_rds_keys(const std::vector<std::string> &lists,
                                        const Resolver &resolve = {});

/// The public halves of this host's key files.
struct HostKeys {
    std::optional<std::string> current;
    std::optional<std::string> next; ///< only while the key is being rotated
};

enum class WhichKey { current, next };

/// Throws Error for a file that is damaged, or that others can read.
HostKeys read_host_keys(const System &system);

/// Makes that key pair unless it exists.
void make_host_key(const System &system, WhichKey which);

/// Gives the files' keys to ibtrs_core, if that is loaded.
void load_host_keys(const System &system);

/// Runs `trial` while this host presents its next key. Unless that throws, the old key is then
/// gone.
void promote_next_key(const System &system, const std::function<void()> &trial);

} // namespace ibtrs
