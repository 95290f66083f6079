// SPDX-License-Identifier: GPL-2.0
#include "doctor_disks.h"

#include "ibtrs/exports.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace ibtrs {
namespace {

/// {0} is the export's name, and {1} the mapped disk's.
struct Remedy {
    std::string_view cause;
    std::string_view on_server;
    std::string_view after_failure{}; ///< on the client, if the cause can fail a disk
    bool is_minor = false;
};

constexpr std::string_view revive_or_remap =
    "Unmount it and check its file system. See what may be lost: ibtrsctl device revive {1}";
constexpr std::string_view tell_the_loser =
    "The host that lost it must unmount and unmap it. This passes in a minute, or after: ibtrsctl "
    "export rescan {0}";

constexpr auto remedies = std::to_array<Remedy>({
    {"stalled",
     "Look at the disk, and at dmesg. To give it up: ibtrsctl export remove {0} --force"},
    {"missing", "Bring the disk back, and the export follows it. If it does not: ibtrsctl export "
                "rescan {0}"},
    {"not_started", "Bring the disk back. Then: systemctl restart ibtrs. To forget the export: "
                    "ibtrsctl save --prune /etc/ibtrs/config.json"},
    {"volume_not_started", "Finish it and export it: ibtrsctl volume start"},
    {"volume_file", "Mend that file, and then: ibtrsctl volume start"},
    {"another_disk",
     "Bring the right disk back. To serve this one, remove export {0} and add it again.",
     "Check which disk the server exports under this name before you map it again."},
    {"shrunk", "Grow it back, or accept its size: ibtrsctl export rescan {0}",
     "Grow the server's disk back, or accept the loss of its end: ibtrsctl device revive {1}"},
    {"block_size", "Clients must map it again. Then: ibtrsctl export rescan {0}",
     "Unmap it with --force, and map it again."},
    {"read_only", "See why, in dmesg. Clients follow once it is writable: blockdev --setrw, or "
                  "ibtrsctl export set {0} --access rw"},
    {"no_space", "Grow its pool, or free some of it."},
    {"media_error", "Replace the disk. Its kernel log names the sectors."},
    {"io_error", "See the disk's own messages, in dmesg."},
    {"unsupported", "Clients do without it. To accept that: ibtrsctl export rescan {0}", "", true},
    {"not_allowed", "If the client should have it: ibtrsctl export set {0} --allow-add ADDRESS",
     "Add this host to the export's allow-list, then: ibtrsctl device revive {1}"},
    {"key", "If the client should have it: ibtrsctl export set {0} --allow-key-add KEY",
     "Add this host's key to the export, then: ibtrsctl device revive {1}"},
    {"unprotected", "Map it with that --protect, or ask for less: ibtrsctl export set {0} "
                    "--min-protect LEVEL"},
    {"record", "Mend the file system of its record, then: ibtrsctl export rescan {0}"},
    {"lease", "Wait for the holder's lease to end, or fence it: ibtrsctl export evict {0} CLIENT"},
    {"draining", "Earlier I/O is still in the disk of export {0}. Look at the disk, and at dmesg."},
    {"another_writer", tell_the_loser,
     "Another client wrote to it meanwhile. Unmount it, then map it again.", true},
    {"held", "", "Another client has it now. Unmount it, and unmap it."},
    {"evicted", tell_the_loser,
     "The server's operator has fenced this host. Unmount it, and unmap it.", true},
    {"lost_writes", "", revive_or_remap},
});

const Remedy *remedy_for(const std::optional<std::string> &cause) {
    const auto found = std::ranges::find(remedies, cause.value_or(""), &Remedy::cause);
    return found != remedies.end() ? &*found : nullptr;
}

/// The modules of 0.1 give a failure only in words.
std::optional<std::string> cause_of(const Device &device) {
    constexpr auto keywords = std::to_array<std::pair<std::string_view, const char *>>(
        {{"another disk", "another_disk"},
         {"another writer", "another_writer"},
         {"unflushed writes", "lost_writes"},
         {"not allowed", "not_allowed"}});
    for (const auto &[keyword, cause] : keywords) {
        if (!device.cause && device.failure.value_or("").find(keyword) != std::string::npos) {
            return cause;
        }
    }
    return device.cause;
}

Finding finding_on(const Mirror &mirror) {
    const char *severity = mirror.state == "running"   ? "ok"
                           : mirror.state == "copying" ? "warning"
                                                       : "problem";
    const std::string left =
        mirror.seconds_left ? fmt::format(", {} s left", *mirror.seconds_left) : "";
    const std::string progress = mirror.state == "copying" && mirror.progress
                                     ? fmt::format(" ({:.0f}%{})", 100 * *mirror.progress, left)
                                     : "";
    return {"mirror", severity,
            fmt::format("mirror {} is {}{}{}", mirror.name, mirror.state, progress,
                        mirror.reason ? ": " + *mirror.reason : ""),
            mirror.next_step};
}

Finding finding_on(const Device &device) {
    if (device.state == "running" && !device.reason) {
        return {"device", "ok", fmt::format("device {} is running", device.name), std::nullopt};
    }
    const Remedy *remedy = remedy_for(device.cause);
    const std::string message =
        device.failure  ? fmt::format("device {} failed: {}", device.name, *device.failure)
        : device.reason ? fmt::format("device {}, of export {}, is {}: {}", device.name,
                                      device.export_name, device.state, *device.reason)
                        : fmt::format("device {} is {}", device.name, device.state);
    const bool is_minor = remedy != nullptr && remedy->is_minor && device.state == "running";
    return {"device", is_minor ? "warning" : "problem", message, next_step_for(device)};
}

Finding finding_on(const Export &exported) {
    const std::string message =
        fmt::format("export {} is {}", exported.name, exported.state.value_or("running"));
    if (!exported.reason) {
        return {"export", "ok", message, std::nullopt};
    }
    const Remedy *remedy = remedy_for(exported.cause);
    if (exported.record_state == "damaged" && exported.cause == "record") {
        return {"export", "warning", message + ": " + *exported.reason,
                "Make sure that no earlier writer still has it mapped. Then: ibtrsctl export "
                "rescan " +
                    exported.name};
    }
    return {"export", remedy != nullptr && remedy->is_minor ? "warning" : "problem",
            message + ": " + *exported.reason,
            remedy != nullptr ? fmt::format(fmt::runtime(remedy->on_server), exported.name)
                              : "The kernel's log may say more: dmesg | tail"};
}

void add_warnings(const Export &exported, const std::vector<Export> &all,
                  std::vector<Finding> &findings) {
    const auto warn = [&](const std::string &message, const char *next_step) {
        findings.push_back(
            {"export", "warning", fmt::format("export {} {}", exported.name, message), next_step});
    };
    if (exported.record_state == "none" && exported.access == "rw") {
        warn("has no record, so a restart of the server forgets who has written to it",
             "Make /var/lib/ibtrs writable, and add it again with ibtrsctl.");
    }
    if (const auto twins = wwid_twins(exported, all); !twins.empty()) {
        warn(fmt::format("has the same wwid as {}, which is another disk", fmt::join(twins, ", ")),
             "Clients would take one for the other. Give each a --wwid of its own.");
    }
    if (const auto other = exported.errors.find("other");
        other != exported.errors.end() && other->second > 0) {
        warn(fmt::format("has had {} I/O errors from its disk", other->second),
             "See the disk's own messages, in dmesg.");
    }
}

/// For a pool that the kernel has figures on.
void check_room(const Pool &pool, std::vector<Finding> &findings) {
    constexpr std::int64_t warning_percent = 80;
    const auto check = [&](const char *what, std::optional<std::int64_t> used,
                           std::optional<std::int64_t> all, const char *option) {
        const std::int64_t percent =
            used.value_or(0) * 100 / std::max<std::int64_t>(all.value_or(0), 1);
        Finding finding{"pool",
                        "ok",
                        fmt::format("pool {} has used {}% of its {}", pool.name, percent, what),
                        {}};
        if (percent >= warning_percent) {
            finding.severity = percent >= Pool::nearly_full_percent ? "problem" : "warning";
            finding.next_step = fmt::format("Writes stall and then fail once it is full. Remove "
                                            "volumes, or grow it: lvextend {} +SIZE {}",
                                            option, pool.name);
        }
        findings.push_back(std::move(finding));
    };
    check("data", pool.data_used_bytes, pool.data_bytes, "--size");
    check("metadata", pool.metadata_used_bytes, pool.metadata_bytes, "--poolmetadatasize");
}

void check_pool_state(const Pool &pool, std::vector<Finding> &findings) {
    if (pool.state == "unknown") {
        findings.push_back({"pool", "warning", fmt::format("pool {} cannot be examined", pool.name),
                            "Run the command as root."});
    } else if (pool.state == "read_only" || pool.state == "failed") {
        findings.push_back(
            {"pool", "problem", fmt::format("pool {} is {}", pool.name, pool.state),
             "See why, in dmesg. Stop its volumes, and then: lvconvert --repair " + pool.name});
    }
    if (pool.data_bytes) {
        check_room(pool, findings);
    }
}

} // namespace

std::string next_step_for(const Device &device) {
    const Remedy *remedy = remedy_for(cause_of(device));
    const auto worded = [&](std::string_view text) {
        return fmt::format(fmt::runtime(text), device.export_name, device.name);
    };
    if (device.failure) {
        return worded(remedy != nullptr && !remedy->after_failure.empty()
                          ? remedy->after_failure
                          : "Once the export is there: ibtrsctl device revive {1}. Or unmap it "
                            "with --force, and map it again.");
    }
    if (remedy != nullptr && !remedy->on_server.empty()) {
        return "On the server: " + worded(remedy->on_server);
    }
    return fmt::format("It needs a path of session {}, and export {} on the server.",
                       device.session, device.export_name);
}

std::vector<Finding> diagnose_disks(const Snapshot &running) {
    std::vector<Finding> findings;
    for (const Pool &pool : running.pools) {
        check_pool_state(pool, findings);
    }
    for (const Export &exported : running.exports) {
        if (exported.state) {
            findings.push_back(finding_on(exported));
        }
        add_warnings(exported, running.exports, findings);
    }
    for (const Device &device : running.devices) {
        findings.push_back(finding_on(device));
    }
    for (const Mirror &mirror : running.mirrors) {
        findings.push_back(finding_on(mirror));
    }
    return findings;
}

} // namespace ibtrs
