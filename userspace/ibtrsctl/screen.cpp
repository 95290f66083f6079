// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/screen.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <array>
#include <cerrno>

namespace ibtrsctl {
namespace {

sigset_t screen_signals() {
    sigset_t signals;
    ::sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP}) {
        ::sigaddset(&signals, number);
    }
    return signals;
}

winsize terminal_size() {
    winsize size{};
    if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) {
        size = {24, 80, 0, 0};
    }
    return size;
}

} // namespace

Screen::Screen(Context &context) : context_(context), signals_(-1) {
    const sigset_t signals = screen_signals();
    signals_ = Descriptor(::signalfd(-1, &signals, SFD_CLOEXEC));
    if (!signals_) {
        throw system_error("signals", "received", errno);
    }
    ::sigprocmask(SIG_BLOCK, &signals, &earlier_mask_);
    enter();
}

Screen::~Screen() {
    leave();
    ::sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

void Screen::enter() {
    if (termios mode{}; ::tcgetattr(STDIN_FILENO, &mode) == 0) {
        earlier_mode_ = mode;
        mode.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
        mode.c_cc[VMIN] = 1;
        ::tcsetattr(STDIN_FILENO, TCSANOW, &mode);
    }
    context_.environment.out << "\x1b[?1049h\x1b[?25l" << std::flush; // second screen, no cursor
}

void Screen::leave() {
    context_.environment.out << "\x1b[?25h\x1b[?1049l" << std::flush;
    if (earlier_mode_) {
        ::tcsetattr(STDIN_FILENO, TCSANOW, &*earlier_mode_);
    }
}

/// The last column stays free: erasing the rest of a full line would take its last character.
std::size_t Screen::columns() {
    return terminal_size().ws_col - 1U;
}

void Screen::draw(Lines lines) {
    const winsize size = terminal_size();
    if (lines.size() > size.ws_row) {
        const std::size_t hidden = lines.size() - size.ws_row + 1;
        lines.resize(size.ws_row);
        lines.back() = Text(fmt::format("and {} more lines", hidden), Tone::dim);
    }
    // Overwriting, where clearing first would flicker.
    const std::size_t width = columns();
    std::string frame = "\x1b[H";
    for (const Text &line : lines) {
        frame += line.render(context_.environment.colour, width);
        frame += &line == &lines.back() ? "\x1b[J" : "\x1b[K\n";
    }
    context_.write(frame);
}

bool Screen::survives_signal() {
    signalfd_siginfo received{};
    if (::read(signals_.get(), &received, sizeof received) < 0 || received.ssi_signo != SIGTSTP) {
        return false;
    }
    leave();
    ::raise(SIGSTOP);
    enter();
    return true;
}

bool Screen::wait_until(std::chrono::steady_clock::time_point deadline) {
    using namespace std::chrono;
    // At least one look, or a reading that takes longer than the interval could never be stopped.
    do {
        const auto left = std::max(ceil<milliseconds>(deadline - steady_clock::now()), 0ms);
        std::array<pollfd, 2> sources{
            {{signals_.get(), POLLIN, 0}, {earlier_mode_ ? STDIN_FILENO : -1, POLLIN, 0}}};
        ::poll(sources.data(), sources.size(), static_cast<int>(left.count()));
        if (sources[0].revents != 0 && !survives_signal()) {
            return false;
        }
        char key = 0;
        if (sources[1].revents != 0 && (::read(STDIN_FILENO, &key, 1) != 1 || key == 'q')) {
            return false;
        }
    } while (steady_clock::now() < deadline);
    return true;
}

} // namespace ibtrsctl
