// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/system.h"
#include "ibtrsctl/notify.h"

#include <chrono>
#include <functional>
#include <ostream>
#include <string>
#include <thread>
#include <vector>

namespace ibtrsctl {

/// All that the program takes from its process.
struct Environment {
    std::ostream &out;
    std::ostream &err;
    bool terminal = false; ///< `out` is one
    bool colour = false;
    bool unicode = false;
    std::function<ibtrs::System(const std::string &root)> open_system = ibtrs::System::at;
    std::function<void(const std::string &status)> ready = notify_ready;
    std::function<void(std::chrono::duration<double>)> pause = [](auto time) {
        std::this_thread::sleep_for(time);
    };
};

/// Runs one command line, without the program's name, and returns the exit status.
int run(const std::vector<std::string> &words, const Environment &environment);

} // namespace ibtrsctl
