// SPDX-License-Identifier: GPL-2.0
#include "calls.h"

#include "ibtrs/text.h"

#include <fmt/format.h>

namespace ibtrs::csi {
namespace {

Code code_for(Failure failure) {
    switch (failure) {
    case Failure::invalid:
        return Code::INVALID_ARGUMENT;
    case Failure::not_found:
        return Code::NOT_FOUND;
    case Failure::exists:
        return Code::ALREADY_EXISTS;
    case Failure::unreachable:
    case Failure::timed_out:
        return Code::UNAVAILABLE;
    case Failure::limit:
        return Code::RESOURCE_EXHAUSTED;
    case Failure::failed:
        return Code::INTERNAL;
    default:
        return Code::FAILED_PRECONDITION;
    }
}

Status outcome_of(const std::function<void()> &work) try {
    work();
    return Status::OK;
} catch (const Refusal &refusal) {
    return {refusal.code, printable(refusal.what())};
} catch (const Error &error) {
    return {code_for(error.failure),
            printable(fmt::format("{}. {}", error.what(), error.next_step))};
} catch (const std::exception &error) {
    return {Code::INTERNAL, printable(error.what())};
}

} // namespace

void log(std::string_view line) {
    std::fputs((printable(line) + "\n").c_str(), stderr);
}

Status answer(std::string_view call, std::string_view subject, const std::function<void()> &work) {
    Status status = outcome_of(work);
    if (!status.ok()) {
        log(fmt::format("{} {}: {}", call, in_quotes(subject), status.error_message()));
    }
    return status;
}

Status answer_change(std::string_view call, std::string_view subject,
                     const std::function<void()> &work) {
    return answer(call, subject, [&] {
        work();
        log(fmt::format("{} {}: done", call, in_quotes(subject)));
    });
}

void require(bool is_given, std::string_view field) {
    if (!is_given) {
        throw Refusal(Code::INVALID_ARGUMENT, fmt::format("{} is missing", field));
    }
}

Turns::Turn Turns::take(const std::string &name) {
    const std::scoped_lock lock(mutex_);
    if (!taken_.insert(name).second) {
        throw Refusal(Code::ABORTED, fmt::format("another call is working on {}", name));
    }
    return {this, [this, name](void *) {
                const std::scoped_lock again(mutex_);
                taken_.erase(name);
            }};
}

} // namespace ibtrs::csi
