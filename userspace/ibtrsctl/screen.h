// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/descriptor.h"
#include "ibtrsctl/command.h"

#include <termios.h>

#include <csignal>
#include <optional>

namespace ibtrsctl {

/// Takes over the terminal, and gives it back as it was, also after a signal.
class Screen {
public:
    explicit Screen(Context &context);
    Screen(const Screen &) = delete;
    Screen(Screen &&) = delete;
    Screen &operator=(const Screen &) = delete;
    Screen &operator=(Screen &&) = delete;
    ~Screen();

    static std::size_t columns();
    /// Cuts the lines to the terminal's size.
    void draw(Lines lines);
    /// False if the user asked to stop.
    bool wait_until(std::chrono::steady_clock::time_point deadline);

private:
    void enter();
    void leave();
    bool survives_signal();

    Context &context_;
    Descriptor signals_;
    sigset_t earlier_mask_{};
    std::optional<termios> earlier_mode_; ///< if there is a keyboard
};

} // namespace ibtrsctl
