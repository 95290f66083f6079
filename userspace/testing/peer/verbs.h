// SPDX-License-Identifier: GPL-2.0
// Owners of rdma-core's objects.
#pragma once

#include <memory>

#include <rdma/rdma_cma.h>

#include "line.h"

namespace peer {

struct Release {
    void operator()(rdma_event_channel *channel) const { rdma_destroy_event_channel(channel); }
    void operator()(rdma_cm_event *event) const { rdma_ack_cm_event(event); }
    void operator()(rdma_cm_id *id) const { rdma_destroy_id(id); }
    void operator()(ibv_pd *domain) const { ibv_dealloc_pd(domain); }
    void operator()(ibv_comp_channel *channel) const { ibv_destroy_comp_channel(channel); }
    void operator()(ibv_cq *queue) const { ibv_destroy_cq(queue); }
    void operator()(ibv_mr *region) const { ibv_dereg_mr(region); }
    void operator()(ibv_mw *window) const { ibv_dealloc_mw(window); }
};

struct ReleaseQueuePair {
    void operator()(rdma_cm_id *id) const { rdma_destroy_qp(id); }
};

template <class T> using Handle = std::unique_ptr<T, Release>;
using QueuePair = std::unique_ptr<rdma_cm_id, ReleaseQueuePair>;

/// Throws unless a call returned 0. Some return an errno, and others -1.
void check(int result, const char *call);

template <class T> Handle<T> own(T *object, const char *call) {
    check(object == nullptr ? -1 : 0, call);
    return Handle<T>(object);
}

Handle<rdma_cm_id> make_id(rdma_event_channel &channel);

/// An IPv4 or IPv6 address, as the connection manager takes it.
class Address {
public:
    Address(const std::string &host, Number port);
    sockaddr *get() { return reinterpret_cast<sockaddr *>(&storage_); }

private:
    sockaddr_storage storage_{};
};

/// Registered memory.
class Region {
public:
    Region(ibv_pd &domain, std::string_view content, unsigned access = IBV_ACCESS_LOCAL_WRITE);

    std::string_view content() const { return {memory_.data(), memory_.size() - 1}; }
    ibv_mr *get() const { return region_.get(); }
    ibv_sge element(std::size_t offset, std::size_t size) const;

private:
    std::vector<char> memory_; // one byte longer, because an empty region cannot be registered
    Handle<ibv_mr> region_;
};

} // namespace peer
