// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/error.h"

#include <agent.grpc.pb.h>
#include <csi.grpc.pb.h>

#include <functional>
#include <mutex>
#include <set>

// What every call has in common: its status, its line in the log, and its turn at a volume.

namespace ibtrs::csi {

namespace v1 = ::csi::v1;
using Call = grpc::ServerContext;
using Code = grpc::StatusCode;
using Parameters = google::protobuf::Map<std::string, std::string>;
using grpc::Status;

struct Refusal : std::runtime_error {
    Refusal(Code status, const std::string &message) : std::runtime_error(message), code(status) {}

    Code code;
};

void log(std::string_view line);

/// Runs `work`, and turns what that throws into a status. It logs only a failure.
Status answer(std::string_view call, std::string_view subject, const std::function<void()> &work);
/// The same for a change, whose success is logged too.
Status answer_change(std::string_view call, std::string_view subject,
                     const std::function<void()> &work);

/// Throws Refusal for a field that the caller has left out.
void require(bool is_given, std::string_view field);

/// Keeps two calls from working on one volume.
class Turns {
public:
    using Turn = std::unique_ptr<void, std::function<void(void *)>>;

    /// Throws Refusal if another has it.
    Turn take(const std::string &name);

private:
    std::mutex mutex_;
    std::set<std::string> taken_;
};

} // namespace ibtrs::csi
