// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/descriptor.h"
#include "ibtrs/error.h"
#include "ibtrs/mirrors.h"
#include "membership.h"

// How the commands and the service speak of a mirror: through files that end with the boot, as its
// array does.

namespace ibtrs::mirror {

enum class Action { none, stop, add, remove, grow, trust };

struct Request {
    std::uint64_t id = 0;
    Action action = Action::none;
    std::string member{};
    bool witness = false;
    bool force = false;
    std::int64_t size_bytes = 0;

    bool operator==(const Request &) const = default;
};

/// That the mirror is to run. Only the commands write it.
struct Wish {
    MirrorSpec spec;
    Request request{};

    bool operator==(const Wish &) const = default;
};

/// An Error that can be stored.
struct Complaint {
    Failure failure = Failure::failed;
    std::string object;
    std::string cause;
    std::string next_step;

    static Complaint of(const Error &error) {
        return {error.failure, error.object, error.cause, error.next_step};
    }
    Error error() const { return {failure, object, cause, next_step}; }
    bool operator==(const Complaint &) const = default;
};

/// What a service that takes the place of a dead one must know. Only the service writes it.
struct Journal {
    Membership last{}; ///< its latest proposal, or before the start the newest that it has seen
    Number number = 0; ///< the highest that it may store with has been used
    bool owns = false; ///< the start has been confirmed
    bool confirmed = false;
    Wwids sure{};
    bool abandoned = false; ///< its I/O has been failed by force
    std::uint64_t answered = 0;
    std::optional<Complaint> refusal{}; ///< of that request
    Mirror status{};

    bool operator==(const Journal &) const = default;
};

/// A lock for each of these keeps out a second.
enum class Actor { monitor, job, command, reviver };

class RunFiles {
public:
    RunFiles(const System &system, std::string_view name);
    /// The mirrors that have a wish.
    static std::vector<std::string> names(const System &system);

    std::optional<Wish> wish() const;
    std::optional<Journal> journal() const;
    void write(const Wish &wish) const;
    void write(const Journal &journal) const;
    void erase() const;

    /// It is false if another has the lock.
    Descriptor try_to_lock(Actor actor) const;
    Descriptor lock(Actor actor) const;
    bool is_locked(Actor actor) const;

private:
    Descriptor take_lock(Actor actor, int command) const;

    std::string folder_;
    std::string stem_;
};

std::string format_complaint(const Complaint &complaint);
Complaint parse_complaint(std::string_view text);

} // namespace ibtrs::mirror
