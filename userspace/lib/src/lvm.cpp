// SPDX-License-Identifier: GPL-2.0
#include "lvm.h"

#include "ibtrs/files.h"
#include "json_node.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>

namespace ibtrs {
namespace {

constexpr std::size_t most_output_bytes = std::size_t{64} << 20;
constexpr int invalid_parameter_status = 3;

Descriptor wait_for_turn(const System &system) {
    if (system.volume_folder.empty()) {
        throw Error(Failure::unsupported, "the sysfs root " + system.root, "has no volumes",
                    "Leave --sysfs-root out.");
    }
    const std::string file = system.run_folder + "/volumes.lock";
    Descriptor turn(make_file(file) ? ::open(file.c_str(), O_RDONLY | O_CLOEXEC) : -1);
    if (!turn || TEMP_FAILURE_RETRY(::flock(turn.get(), LOCK_EX)) != 0) {
        throw system_error(file, "locked", ::geteuid() == 0 ? errno : EACCES);
    }
    return turn;
}

/// In a session of its own, since an interrupt could leave a volume suspended. Returns an errno.
int spawn(pid_t &child, std::vector<std::string> &words, std::array<int, 3> standard_files) {
    std::vector<char *> pointers;
    std::ranges::transform(words, std::back_inserter(pointers),
                           [](std::string &word) { return word.data(); });
    pointers.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawnattr_init(&attributes);
    for (int number = 0; const int file : standard_files) {
        ::posix_spawn_file_actions_adddup2(&actions, file, number++);
    }
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    const int error_number =
        ::posix_spawnp(&child, pointers.front(), &actions, &attributes, pointers.data(), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    return error_number;
}

std::string content_of(const Descriptor &file) {
    return read_file(fmt::format("/proc/self/fd/{}", file.get()), most_output_bytes);
}

Failure failure_of_lvm(int status, const std::string &said) {
    for (const auto &[words, failure] : {std::pair{"not found", Failure::not_found},
                                         {"already exists", Failure::exists},
                                         {" in use", Failure::busy}}) {
        if (said.find(words) != std::string::npos) {
            return failure;
        }
    }
    return WIFEXITED(status) && WEXITSTATUS(status) == invalid_parameter_status ? Failure::invalid
                                                                                : Failure::failed;
}

Error refusal_by_lvm(const std::string &object, const std::string &command, int status,
                     const std::string &complaints) {
    auto lines = split(complaints, "\n");
    std::erase_if(lines, [](std::string_view line) {
        return line.starts_with("WARNING") || line.starts_with("Run `") ||
               line.starts_with("File descriptor");
    });
    const std::string said = printable(fmt::to_string(fmt::join(lines, " ")));
    return {
        failure_of_lvm(status, said), object,
        fmt::format("was refused by {}: {}", command, said.empty() ? "it gave no reason" : said),
        "Mend that, and repeat the command. See what LVM has: lvs"};
}

} // namespace

Lvm::Lvm(const System &system) : turn_(wait_for_turn(system)) {}

std::string Lvm::run(const std::string &object, std::vector<std::string> arguments) const {
    // Not pipes, which would break if this process ended first.
    const Descriptor out(::memfd_create("out", MFD_CLOEXEC));
    const Descriptor err(::memfd_create("err", MFD_CLOEXEC));
    arguments.insert(arguments.begin(), "lvm");
    pid_t child = 0;
    // LVM closes every file that it inherits but the first three.
    if (const int error_number = spawn(child, arguments, {turn_.get(), out.get(), err.get()})) {
        throw error_number != ENOENT
            ? system_error("lvm", "run", error_number)
            : Error(Failure::unsupported, object, "needs LVM, and lvm is not on the PATH",
                    "Install it: apt-get install lvm2 thin-provisioning-tools");
    }
    int status = -1;
    TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
    if (status != 0) {
        throw refusal_by_lvm(object, arguments.at(1), status, content_of(err));
    }
    return content_of(out);
}

std::vector<LogicalVolume> Lvm::list(const std::string &object, const std::string &group) const {
    const Json report = parse_json(
        run(object, {"lvs", "--reportformat", "json", "--units", "b", "--nosuffix", "--binary",
                     "--options", "lv_name,lv_size,lv_tags,segtype,zero,discards,origin", group}),
        "the output of lvs");
    std::vector<LogicalVolume> volumes;
    for (const Node &part : Node(report, "lvs").at("report").items()) {
        for (const Node &row : part.at("lv").items()) {
            const std::string tags = row.at("lv_tags").text();
            const auto each_tag = split(tags, ",");
            volumes.push_back({row.at("lv_name").text(),
                               parse_number<std::int64_t>(row.at("lv_size").text()).value_or(0),
                               {each_tag.begin(), each_tag.end()},
                               row.at("segtype").text() == "thin-pool",
                               row.at("zero").text() == "1",
                               row.at("discards").text() == "ignore",
                               row.at("segtype").text() != "thin" ? row.at("origin").text() : ""});
        }
    }
    return volumes;
}

} // namespace ibtrs
