// SPDX-License-Identifier: GPL-2.0
// A queue pair with a domain and a completion queue of its own. It knows nothing of the protocol.
#pragma once

#include <functional>
#include <optional>

#include "verbs.h"

namespace peer {

struct Completion {
    ibv_wc_status status;
    std::string_view data; // what was received or read
    std::optional<Number> invalidated;
    std::optional<Number> immediate;
};

struct Remote {
    Number address;
    Number key;
};

class Queues {
public:
    using Done = std::function<void(const Completion &)>;

    explicit Queues(rdma_cm_id &id, Number receives);

    int descriptor() const { return channel_->fd; }

    /// Calls the `Done` of all work that has completed.
    void poll();

    void receive(Number size, Done done);
    void send(std::string_view data, std::optional<Number> invalidate, Done done,
              std::optional<Number> immediate = {});
    void read(Remote source, Number size, Done done);
    void write(Remote target, std::string_view data, Done done,
               std::optional<Number> immediate = {});

    /// Opens memory to the other side, under a key that it can invalidate.
    Remote expose(std::string_view content, unsigned access, Done done);
    std::string_view exposed(Number key) const { return exposed_.at(key).region.content(); }

private:
    struct Work {
        Region region;
        Done done;
    };

    struct Exposed {
        Region region;
        Handle<ibv_mw> window;
    };

    ibv_sge remember(std::string_view content, Done done);
    void post(ibv_send_wr request, std::string_view content, Done done);

    // They are destroyed from the last to the first.
    Handle<ibv_pd> domain_;
    Handle<ibv_comp_channel> channel_;
    Handle<ibv_cq> completions_;
    std::map<Number, Work> work_;
    Number last_work_ = 0;
    QueuePair pair_;
    std::map<Number, Exposed> exposed_;
};

} // namespace peer
