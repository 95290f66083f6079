// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "bitmap.h"
#include "ibtrs/system.h"
#include "membership.h"

#include <map>

// A mirror's RAID1 array. It has no superblock, so md decides nothing about which leg is current,
// and nothing else assembles it. A `disk` is a leg's name in the kernel, like "ibnbd0".

namespace ibtrs::mirror {

enum class Standing { outside, unusable, copying, in_sync };

/// How an array stands. Reading this waits for no lock of md's.
struct ArrayState {
    std::int64_t size_bytes = 0; ///< 0 until it may be used
    std::int64_t slots = 0;
    std::string action{}; ///< md's sync_action
    std::optional<double> progress{};
    std::map<std::string, Standing> disks{};
    std::int64_t sectors_moved = 0; ///< these two count its users' I/O
    std::int64_t busy_ms = 0;
};

class Array {
public:
    Array(const System &system, std::string name);
    static std::optional<Array> holding(const System &system, const std::string &disk);

    const std::string &name() const { return name_; }
    ArrayState state() const;
    /// In KiB/s, for copying and comparing.
    void limit_speed(std::int64_t most) const;

    // The rest may wait for the array's I/O, which may wait for a decision. They throw Error.

    /// The disks must be equal, and the array has no size yet.
    static Array assemble(const System &system, const Membership &membership,
                          const std::vector<std::string> &disks);
    /// Gives it its size and its link in /dev.
    void publish(const Membership &membership) const;
    void stop(const std::string &mirror) const;

    /// md copies to it what the bitmap marks.
    void attach(const std::string &disk, const Membership &membership) const;
    /// A leg that has just been copied to may not have all of the bitmap yet.
    void write_bitmap() const;
    void eject(const std::string &disk) const;
    void set_slots(std::size_t slots) const;
    /// For one more leg, which needs all of the data.
    void make_room(const Membership &membership) const;
    /// Its users see that only when it is published.
    void enlarge(const Membership &from, const Membership &to) const;
    /// `action` is "check", or "repair", which also mends what differs.
    void compare(const char *action, std::int64_t from_byte) const;
    std::int64_t mismatched_bytes() const;
    void thaw() const;

private:
    std::optional<std::string> read(const std::string &file) const;
    void write(const std::string &file, const auto &value) const;
    void add_disk(const std::string &disk, std::int64_t size_bytes) const;
    int free_slot() const;
    void mark(const std::vector<ChunkRange> &ranges) const;

    const System *system_;
    std::string name_;
    std::string folder_;
};

std::string link_of(std::string_view mirror);

} // namespace ibtrs::mirror
