// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/command.h"
#include "ibtrsctl/interruption.h"
#include "ibtrsctl/selection.h"
#include "ibtrsctl/units.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

/// The first ping may have to open the session.
constexpr Seconds usual_ping_timeout(5);

void count_ping(PingReport &report, std::optional<double> rtt_us) {
    ++report.sent;
    report.rtts_us.push_back(rtt_us);
    if (rtt_us) {
        const double mean = report.mean_us.value_or(0);
        report.mean_us = mean + (*rtt_us - mean) / static_cast<double>(++report.answered);
        report.min_us = std::min(*rtt_us, report.min_us.value_or(*rtt_us));
        report.max_us = std::max(*rtt_us, report.max_us.value_or(*rtt_us));
    }
}

Lines ping_summary(const PingReport &report) {
    const std::string counts =
        fmt::format("{} sent, {} answered, {}% lost", report.sent, report.answered,
                    100 * (report.sent - report.answered) / report.sent);
    if (report.answered == 0) {
        return {counts,
                "Check that the peer has ibtrs_rds loaded and allows this host: ibtrsctl doctor"};
    }
    return {counts,
            fmt::format("round trip: min {}, mean {}, max {}", format_duration(report.min_us),
                        format_duration(report.mean_us), format_duration(report.max_us))};
}

void run_rds_ping(Context &context) {
    using namespace std::chrono;
    const Arguments &given = context.arguments;
    const auto count = given.number("--count", {1});
    const auto interval = ceil<nanoseconds>(given.seconds("--interval", 0).value_or(Seconds(1)));
    const auto timeout =
        ceil<nanoseconds>(given.seconds("--timeout", 0.001).value_or(usual_ping_timeout));
    if (!context.system.ping_rds) {
        throw Error(Failure::unsupported, "pings", "are sent by the running kernel only",
                    "Leave out --sysfs-root.");
    }
    const RdsPair pair = selected_pair(context);
    context.reader.require_rds();

    const Interruption interruption;
    PingReport report{pair.local.text(), pair.peer.text()};
    auto next = steady_clock::now();
    do {
        next = steady_clock::now() + interval;
        const auto rtt = context.system.ping_rds(pair, timeout, interruption.descriptor());
        const auto rtt_us =
            rtt ? std::optional(duration<double, std::micro>(*rtt).count()) : std::nullopt;
        count_ping(report, rtt_us);
        if (!context.json()) {
            context.print({fmt::format("{} from {}: ping {}: ", pair.peer.bare(), pair.local.bare(),
                                       report.sent) +
                           (rtt ? Text(format_duration(rtt_us)) : Text("no answer", Tone::bad))});
        }
    } while (std::ssize(report.rtts_us) != count && !interruption.comes_by(next));

    context.exit_status = report.answered > 0 ? 0 : static_cast<int>(Failure::failed);
    context.show(std::move(report), ping_summary);
}

} // namespace

Commands rds_ping_commands() {
    return {{.name = "rds ping",
             .summary = "Time round trips to a host's RDS port 0.",
             .description = "Sends one ping at a time, until --count or an interrupt, and then "
                            "sums up. As with ping, the exit status is 0 if any was answered and "
                            "1 if none was. It needs no privilege, and loads no module.",
             .parameters = {required(peer_parameter()), local_parameter(),
                            option("--count", "N", "Stop after this many pings."),
                            option("--interval", "SECONDS", "Between pings; 1 unless given."),
                            option("--timeout", "SECONDS",
                                   fmt::format("How long to wait for each answer; {} unless given.",
                                               usual_ping_timeout.count()))},
             .example = "192.0.2.1 --count 3",
             .kind = "rds_ping",
             .run = run_rds_ping}};
}

} // namespace ibtrsctl
