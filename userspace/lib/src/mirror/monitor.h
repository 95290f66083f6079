// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "array.h"
#include "job.h"
#include "pace.h"
#include "quorum.h"

namespace ibtrs::mirror {

using Log = std::function<void(const std::string &)>;

/// Looks after one mirror. Each step starts from how things stand, so another can take its place
/// at any moment. It waits for servers, for a bounded time, and never for the mirror's I/O.
class Monitor {
public:
    Monitor(const System &system, const std::string &name, Descriptor lock, Log log);

    /// Returns when the mirror has stopped.
    void run();

private:
    // monitor.cpp
    bool step(const Wish &wish);
    void look(const Wish &wish);
    void try_to_start();
    void decide();
    bool is_sound(const Member &member) const;
    bool has_lost_leg() const;
    void assign_roles();
    void revive();
    void release();
    void agree(const Membership &next);

    // upkeep.cpp, all while no job runs
    void keep_up();
    bool bring_up_array();
    bool tidy_array();
    bool rejoin();
    void compare();
    void start_job(const std::string &what, const std::function<void()> &work,
                   const std::function<void()> &done = {});

    // requests.cpp
    bool is_open(const Request &request) const;
    bool serve_without_array(const Request &request);
    void serve(const Request &request);
    void serve_stop(const Request &request);
    void serve_add(const Request &request);
    void serve_remove(const Request &request);
    void serve_grow(const Request &request);
    void serve_with_job(const Request &request, const std::function<void()> &work,
                        const std::function<void()> &done);
    void answer(const Request &request, const std::optional<Error> &error = {});
    const Member &member_named(const std::string &name) const;

    // status.cpp
    void report(const Wish &wish);
    MirrorMember describe(const Member &member) const;
    void describe_state(Mirror &status) const;

    const Disk *disk_of(const std::string &wwid) const;
    Standing standing_of(const std::string &wwid) const;
    bool array_is_up() const { return md_.size_bytes > 0; }

    const System &system_;
    std::string name_;
    Descriptor lock_;
    Log log_;
    RunFiles files_;
    Journal journal_;
    Journal written_;
    DiskFinder finder_;
    Quorum quorum_;
    Jobs jobs_;
    Jobs revivers_; ///< apart, since a job may be waiting for the leg that has failed
    Pace pace_;

    // As this step has found them.
    Disks disks_;
    std::optional<Array> array_;
    ArrayState md_;
    bool job_runs_ = false;

    std::optional<Error> obstacle_; ///< to the start, or to the last job
    Backoff job_backoff_;
    std::map<std::string, Backoff> rejoins_; ///< these two by wwid
    std::map<std::string, Backoff> revivals_;
    Wwids with_bitmap_;               ///< legs that have been copied to, and then given the bitmap
    std::uint64_t prepared_ = 0;      ///< the request whose job has been done
    std::int64_t enlarged_bytes_ = 0; ///< by that job
    bool comparing_ = false;          ///< and nothing has interrupted that
    Clock::time_point next_look_;     ///< for laggards
};

/// Tells `ibtrsctl events`.
void announce(const System &system, const Mirror &status);

} // namespace ibtrs::mirror
