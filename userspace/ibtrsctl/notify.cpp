// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/notify.h"

#include "ibtrs/descriptor.h"
#include "ibtrs/error.h"
#include "ibtrs/text.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>

namespace ibtrsctl {

void notify_ready(const std::string &status) {
    constexpr std::size_t longest_status = 1000;
    const char *variable = ::secure_getenv("NOTIFY_SOCKET");
    const std::string_view name = variable != nullptr ? variable : "";
    if (name.empty()) {
        return;
    }
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    const std::size_t length = name.copy(address.sun_path, sizeof(address.sun_path));
    if (name.front() == '@') {
        address.sun_path[0] = '\0';
    }
    const std::string message =
        "READY=1\nSTATUS=" + ibtrs::printable(status).substr(0, longest_status);
    const ibtrs::Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (!socket || ::sendto(socket.get(), message.data(), message.size(), MSG_NOSIGNAL,
                            reinterpret_cast<const sockaddr *>(&address),
                            static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length)) < 0) {
        throw ibtrs::system_error("the socket in NOTIFY_SOCKET", "written", errno);
    }
}

} // namespace ibtrsctl
