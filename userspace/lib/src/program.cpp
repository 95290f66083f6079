// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/program.h"

#include "ibtrs/descriptor.h"
#include "ibtrs/error.h"
#include "ibtrs/files.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace ibtrs {
namespace {

constexpr std::size_t most_output_bytes = std::size_t{64} << 20;

/// Returns an errno.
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

} // namespace

ProgramResult run_program(std::vector<std::string> words, int input) {
    // Not pipes, which would break if this process ended first.
    const Descriptor out(::memfd_create("out", MFD_CLOEXEC));
    const Descriptor err(::memfd_create("err", MFD_CLOEXEC));
    pid_t child = 0;
    if (const int error_number = spawn(child, words, {input, out.get(), err.get()})) {
        throw system_error(words.front(), "run", error_number);
    }
    int status = -1;
    TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
    return {status, content_of(out), content_of(err)};
}

} // namespace ibtrs
