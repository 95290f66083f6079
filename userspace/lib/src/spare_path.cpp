// SPDX-License-Identifier: GPL-2.0
#include "spare_path.h"

#include "ibtrs/reader.h"
#include "ibtrs/waiting.h"

namespace ibtrs {

void wait_for_paths(const std::function<bool()> &settled) {
    wait_for(std::chrono::seconds(15), settled);
}

void wait_until_spare(const System &system, const ClientPath &path) {
    const auto must_wait = [&] {
        bool coming = false;
        const auto session = Reader(system.root).find_client_session(path.session);
        for (const ClientPath &other : session.value_or(ClientSession{}).paths) {
            if (other.name != path.name && other.connected()) {
                return false;
            }
            coming = coming || (other.name != path.name && other.phase != "disconnected");
        }
        return coming;
    };
    wait_for_paths([&] { return !path.connected() || !must_wait(); });
}

} // namespace ibtrs
