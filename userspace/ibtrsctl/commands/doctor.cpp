// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/saving.h"
#include "ibtrsctl/command.h"

namespace ibtrsctl {
namespace {

Lines finding_lines(const DoctorReport &report) {
    std::vector<Row> rows;
    for (const Finding &finding : report.findings) {
        rows.push_back({state_text(finding.severity), finding.check, finding.message});
        if (finding.next_step) {
            rows.push_back({"", "", Text(*finding.next_step, Tone::bold)});
        }
    }
    return aligned(rows);
}

void run_doctor(Context &context) {
    const auto planned = context.arguments.paths(context.system.resolve);
    DoctorReport report;
    const Snapshot snapshot = with_absent_exports(context.system, context.reader.snapshot());
    for (Finding &finding : diagnose(context.system, snapshot, planned)) {
        report.healthy = report.healthy && finding.severity != "problem";
        report.findings.push_back({std::move(finding)});
    }
    context.exit_status = report.healthy ? 0 : static_cast<int>(Failure::unhealthy);
    context.show(std::move(report), finding_lines);
}

} // namespace

Commands doctor_commands() {
    return {
        {.name = "doctor",
         .summary = "Find out what is wrong, and what to do.",
         .description =
             "Checks the modules, the RDMA devices and their ports, each path's "
             "route, MTU and last failure, the exports, the mapped disks and the RDS peers, and "
             "says what to do. As root, it pings along each path to find the largest packet that "
             "passes.",
         .parameters = {repeated(
             option("--path", "PATH", "Also check a path that no session has yet.", Offer::hosts))},
         .example = "--path 192.0.2.1",
         .kind = "doctor",
         .run = run_doctor}};
}

} // namespace ibtrsctl
