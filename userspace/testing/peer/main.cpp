// SPDX-License-Identifier: GPL-2.0
// ibtrs-peer: a client and a server of the native protocol, for tests. Documentation/peer.md lists
// its commands.
#include <cstdio>
#include <exception>

#include "peer.h"

int main(int count, char **arguments) {
    try {
        peer::Peer(count > 1 && std::string_view(arguments[1]) == "--tcp").run();
    } catch (const std::exception &error) {
        std::fprintf(stderr, "ibtrs-peer: %s\n", error.what());
        return 1;
    }
    return 0;
}
