// SPDX-License-Identifier: GPL-2.0
#include "lvm.h"

#include "ibtrs/files.h"
#include "ibtrs/program.h"
#include "json_node.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>

#include <cerrno>

namespace ibtrs {
namespace {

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
    arguments.insert(arguments.begin(), "lvm");
    ProgramResult result;
    try {
        // LVM closes every file that it inherits but the first three.
        result = run_program(arguments, turn_.get());
    } catch (const Error &error) {
        if (error.error_number != ENOENT) {
            throw;
        }
        throw Error(Failure::unsupported, object, "needs LVM, and lvm is not on the PATH",
                    "Install it: apt-get install lvm2 thin-provisioning-tools");
    }
    if (result.status != 0) {
        throw refusal_by_lvm(object, arguments.at(1), result.status, result.err);
    }
    return result.out;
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
