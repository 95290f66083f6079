// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrsctl/reports.h"

namespace ibtrsctl {

MetricsReport metrics_of(const Snapshot &snapshot, const std::vector<PathStats> &stats,
                         const std::vector<ExportLoad> &loads, std::size_t unreadable_objects);

/// Prometheus's text format, version 0.0.4.
std::string format_metrics(const MetricsReport &report);

} // namespace ibtrsctl
