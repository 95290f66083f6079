// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/keys.h"

#include "ibtrsctl/command.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

void show_key(Context &context, WhichKey which) {
    context.show(HostKeyReport{read_host_keys(context.system)}, [&](const HostKeys &keys) {
        return Lines{(which == WhichKey::current ? keys.current : keys.next).value_or("")};
    });
}

void run_key_show(Context &context) {
    make_host_key(context.system, WhichKey::current);
    load_host_keys(context.system);
    show_key(context, WhichKey::current);
}

void run_key_next(Context &context) {
    make_host_key(context.system, WhichKey::current);
    make_host_key(context.system, WhichKey::next);
    load_host_keys(context.system);
    show_key(context, WhichKey::next);
}

void run_key_rotate(Context &context) {
    context.control.rotate_host_key(context.arguments.force());
    const auto served = context.reader.server_sessions();
    if (const auto keyed = std::ranges::count_if(served, [](auto &s) { return !!s.client_key; })) {
        context.warn(fmt::format("sessions that this host serves with keys: {}. Each goes on, but "
                                 "can reconnect only once its client has the new key.",
                                 keyed));
    }
    show_key(context, WhichKey::current);
}

} // namespace

Commands key_commands() {
    return {{.name = "key show",
             .summary = "Print this host's public key.",
             .description = "The pair is made on first use, in /etc/ibtrs/host.key, and handed to "
                            "the modules if they are loaded. The private key is never printed.",
             .parameters = {},
             .example = "",
             .kind = "host_keys",
             .run = run_key_show},
            {.name = "key next",
             .summary = "Print the public key that is to replace it.",
             .description = "The pair is made on first use. From then on this host answers to "
                            "both keys as a server. Give the new one to its peers, and rotate.",
             .parameters = {},
             .example = "",
             .kind = "host_keys",
             .run = run_key_next},
            {.name = "key rotate",
             .summary = "Change over to the next key, and destroy the old one.",
             .description = "One path of each keyed session reconnects, while I/O goes on. If a "
                            "server refuses the next key, the old one stays in use.",
             .parameters = {flag("--force", "Even if a server refuses it or is away.")},
             .example = "",
             .kind = "host_keys",
             .run = run_key_rotate}};
}

} // namespace ibtrsctl
