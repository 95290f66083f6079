// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/files.h"
#include "ibtrs/saving.h"
#include "ibtrsctl/command.h"
#include "ibtrsctl/prometheus.h"
#include "ibtrsctl/selection.h"

namespace ibtrsctl {
namespace {

void run_metrics(Context &context) {
    const Snapshot snapshot = with_absent_exports(context.system, context.reader.snapshot());
    const auto stats =
        stats_of(context.reader, paths_of({snapshot.client_sessions, snapshot.server_sessions}));
    const auto loads = context.reader.export_loads();
    const MetricsReport report =
        metrics_of(snapshot, stats, loads, context.reader.warnings().size());
    if (const auto file = context.arguments.find("--output")) {
        replace_file(*file, format_metrics(report));
    } else if (!context.json()) {
        context.write(format_metrics(report));
    }
    context.confirm(report);
}

} // namespace

Commands metrics_commands() {
    return {{.name = "metrics",
             .summary = "Print metrics for Prometheus.",
             .description = "The text suits node_exporter's textfile collector.",
             .parameters = {option("--output", "FILE", "Replace this file with it, atomically.",
                                   Offer::files)},
             .example = "--output /var/lib/prometheus/node-exporter/ibtrs.prom",
             .kind = "metrics",
             .run = run_metrics}};
}

} // namespace ibtrsctl
