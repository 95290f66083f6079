// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrsctl/command.h"

namespace ibtrsctl {

/// The exports' part of `top`. It remembers their last reading.
class LoadMonitor {
public:
    explicit LoadMonitor(Context &context);

    /// Those that have clients or had I/O, ranked as --sort says, and their clients likewise.
    std::vector<ExportRates> sample(double seconds);

private:
    Context &context_;
    double (*rank_)(const LoadRates &);
    std::map<std::string, ExportLoad> last_;
};

Parameter sort_option();

/// Nothing if there is no export. Those past `most_rows` are only counted.
Lines load_table(const std::vector<ExportRates> &exports, std::size_t most_rows);

} // namespace ibtrsctl
