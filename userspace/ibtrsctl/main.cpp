// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/cli.h"

#include <langinfo.h>
#include <unistd.h>

#include <clocale>
#include <cstdlib>
#include <iostream>

namespace {

std::string_view variable(const char *name) {
    const char *value = std::getenv(name);
    return value != nullptr ? value : "";
}

} // namespace

int main(int argc, char **argv) {
    std::setlocale(LC_CTYPE, "");
    ibtrsctl::Environment environment{std::cout, std::cerr};
    environment.terminal = ::isatty(STDOUT_FILENO) == 1 && variable("TERM") != "dumb";
    environment.colour = environment.terminal && variable("NO_COLOR").empty();
    environment.unicode = ::nl_langinfo(CODESET) == std::string_view("UTF-8");
    return ibtrsctl::run({argv + std::min(argc, 1), argv + argc}, environment);
}
