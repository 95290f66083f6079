// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/control.h"

#include <chrono>
#include <functional>

// A mirror is a RAID1 array of mapped disks, which a service looks after. A member is named like
// its disk, "<session>/<export>".

namespace ibtrs {

/// What each leg has before the mirror's data.
inline constexpr std::int64_t mirror_head_bytes = std::int64_t{1} << 20;

struct MirrorSpec {
    std::string name;
    std::vector<std::string> legs;
    std::optional<std::string> witness{};

    std::vector<std::string> members() const;
    bool is_for_csi() const { return !legs.empty() && legs[0].starts_with(csi_session_prefix); }
    bool operator==(const MirrorSpec &) const = default;
};

/// Checks the names, and the number of legs.
MirrorSpec checked_spec(MirrorSpec spec, std::size_t least_legs);

/// Those that have been started on this host.
std::vector<Mirror> list_mirrors(const System &system);
std::vector<MirrorSpec> mirror_specs(const System &system);
/// Throws Error if it has not been.
Mirror mirror_named(const System &system, std::string_view name);

/// Each change may be repeated, and needs the service. They throw Error.
class Mirrors {
public:
    using Seconds = std::chrono::duration<double>;

    explicit Mirrors(const System &system) : control_(system) {}

    /// Makes an empty mirror, and starts it. Force erases legs that hold something.
    void create(const MirrorSpec &spec, Force force, Seconds patience) const;
    /// The same, but it keeps the data of the first leg, which is a copy of another mirror's.
    void adopt(const MirrorSpec &spec, Seconds patience) const;
    /// Without legs, it looks among the mapped disks. If the mirror cannot start in time, it goes
    /// on waiting. `trusted` is the leg to go on with even so, and the others are then dropped.
    void start(MirrorSpec spec, const std::optional<std::string> &trusted, Seconds patience) const;
    /// Returns false if it was not started. Force fails I/O that is waiting.
    bool stop(std::string_view name, Force force) const;
    /// Returns false if there is no such mirror. Force passes over members that are away.
    bool remove(std::string_view name, Force force) const;

    void add_member(std::string_view name, const std::string &member, bool is_witness,
                    Force force) const;
    void remove_member(std::string_view name, const std::string &member) const;
    /// Without a size, as far as its smallest leg allows.
    void grow(std::string_view name, std::optional<std::int64_t> size_bytes) const;
    /// Returns how many bytes differ between the legs, in units of up to 64 KiB.
    std::int64_t verify(std::string_view name, bool repair) const;

    /// On a server, for an export whose mirror is gone for good.
    void forget(std::string_view export_name) const;

private:
    void create(const MirrorSpec &spec, Force force, bool adopts, Seconds patience) const;

    Control control_;
};

/// The service. It looks after each started mirror in a process of its own, and never returns.
[[noreturn]] void serve_mirrors(const System &system,
                                const std::function<void(const std::string &)> &log);

} // namespace ibtrs
