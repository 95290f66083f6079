// SPDX-License-Identifier: GPL-2.0
// A queue pair with a domain and a completion queue of its own.
#pragma once

#include "carrier.h"

namespace peer {

class Queues : public Carrier {
public:
    explicit Queues(rdma_cm_id &id, Number receives);

    int descriptor() const override { return channel_->fd; }
    void poll() override;
    void receive(Number size, Done done) override;
    void send(std::string_view data, std::optional<Number> invalidate, Done done,
              std::optional<Number> immediate) override;
    void read(Remote source, Number size, Done done) override;
    void write(Remote target, std::string_view data, Done done,
               std::optional<Number> immediate) override;
    Remote expose(std::string_view content, unsigned access, Done done) override;
    std::string_view exposed(Number key) const override {
        return exposed_.at(key).region.content();
    }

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
