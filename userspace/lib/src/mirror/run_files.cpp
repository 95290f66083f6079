// SPDX-License-Identifier: GPL-2.0
#include "run_files.h"

#include "ibtrs/attributes.h"
#include "ibtrs/files.h"
#include "json.h"

#include <fcntl.h>

#include <cerrno>
#include <filesystem>

namespace ibtrs {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MirrorSpec, name, legs, witness)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MirrorMember, name, is_witness, state, device, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mirror, name, state, reason, next_step, node, array, size_bytes,
                                   activity, progress, seconds_left, members)

namespace mirror {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, id, action, member, witness, force, size_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Wish, spec, request)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Complaint, failure, object, cause, next_step)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Journal, last, number, owns, confirmed, sure, abandoned,
                                   answered, refusal, status)

namespace {

constexpr std::size_t largest_file = 65536;

template <typename Value> std::optional<Value> read_document(const std::string &file) try {
    return parse_document<Value>(read_file(file, largest_file), file);
} catch (const Error &error) {
    if (error.error_number != ENOENT) {
        throw;
    }
    return std::nullopt;
}

struct flock range_of(Actor actor) {
    return {F_WRLCK, SEEK_SET, static_cast<off_t>(actor), 1, 0};
}

} // namespace

RunFiles::RunFiles(const System &system, std::string_view name)
    : folder_(system.run_folder + "/mirrors"),
      stem_(folder_ + "/" + checked_name(name, "a mirror's name")) {
    if (system.run_folder.empty()) {
        throw Error(Failure::unsupported, "the sysfs root " + system.root, "has no mirrors",
                    "Leave --sysfs-root out.");
    }
}

std::vector<std::string> RunFiles::names(const System &system) {
    std::set<std::string> names;
    std::error_code absent;
    if (!system.run_folder.empty()) {
        for (const auto &entry :
             std::filesystem::directory_iterator(system.run_folder + "/mirrors", absent)) {
            if (entry.path().extension() == ".wish") {
                names.insert(entry.path().stem());
            }
        }
    }
    return {names.begin(), names.end()};
}

std::optional<Wish> RunFiles::wish() const {
    return read_document<Wish>(stem_ + ".wish");
}

std::optional<Journal> RunFiles::journal() const {
    return read_document<Journal>(stem_ + ".journal");
}

void RunFiles::write(const Wish &wish) const {
    replace_file(stem_ + ".wish", format_document(wish));
}

void RunFiles::write(const Journal &journal) const {
    replace_file(stem_ + ".journal", format_document(journal));
}

void RunFiles::erase() const {
    delete_file(stem_ + ".journal");
    delete_file(stem_ + ".wish");
}

Descriptor RunFiles::take_lock(Actor actor, int command) const {
    const std::string file = stem_ + ".lock";
    make_folder(folder_);
    // Only root may open it, or any user could keep the service out.
    Descriptor lock(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    auto range = range_of(actor);
    if (lock && TEMP_FAILURE_RETRY(::fcntl(lock.get(), command, &range)) == 0) {
        return lock;
    }
    if (lock && errno == EAGAIN) {
        return Descriptor(-1);
    }
    throw system_error(file, "locked", errno);
}

Descriptor RunFiles::try_to_lock(Actor actor) const {
    return take_lock(actor, F_OFD_SETLK);
}

Descriptor RunFiles::lock(Actor actor) const {
    return take_lock(actor, F_OFD_SETLKW);
}

/// One who may not look takes it to be.
bool RunFiles::is_locked(Actor actor) const {
    const Descriptor lock(::open((stem_ + ".lock").c_str(), O_RDONLY | O_CLOEXEC));
    auto range = range_of(actor);
    if (!lock) {
        return errno == EACCES;
    }
    return ::fcntl(lock.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

std::string format_complaint(const Complaint &complaint) {
    return format_document(complaint);
}

Complaint parse_complaint(std::string_view text) {
    return parse_document<Complaint>(text, "a job's complaint");
}

} // namespace mirror
} // namespace ibtrs
