// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/plan.h"
#include "ibtrsctl/command.h"

#include <map>
#include <string>
#include <vector>

namespace ibtrsctl {

/// The pauses of --keep-trying. The boot goes on from the first.
class Retries {
public:
    explicit Retries(const Environment &environment) : environment_(environment) {}

    void wait_because(const Error &error);

private:
    const Environment &environment_;
    Seconds pause_{1};
};

/// Reports steps as they end. One that is tried again is printed again only if there is news.
class StepLog {
public:
    explicit StepLog(Context &context) : context_(context) {}

    void note(const Step &step);
    void carry_out(std::vector<Step> &steps);
    /// Only failed steps are tried again. A new plan would undo what an operator has done
    /// meanwhile.
    void carry_out_until_done(std::vector<Step> &steps, Retries &retries);
    /// Prints the JSON, and sets the exit status to that of the first step that is still failed.
    void finish();

private:
    Context &context_;
    std::vector<StepReport> reports_;
    std::map<std::string, std::size_t> positions_;
};

/// The first failure that time alone may cure, like a server that is away. Null if there is none.
const Error *passing_failure(const std::vector<Step> &steps);

} // namespace ibtrsctl
