// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <string>
#include <vector>

namespace ibtrs {

struct ProgramResult {
    int status = 0; ///< as waitpid() gives it
    std::string out;
    std::string err;
};

/// Finds it on the PATH, and waits for it. It runs in a session of its own, and so to its end even
/// if this process is interrupted. Throws Error if it cannot be started.
ProgramResult run_program(std::vector<std::string> words, int input);

} // namespace ibtrs
