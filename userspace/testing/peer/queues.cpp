// SPDX-License-Identifier: GPL-2.0
#include "queues.h"

#include <arpa/inet.h>
#include <fcntl.h>

namespace peer {
namespace {

constexpr unsigned send_queue_depth = 256;

ibv_send_wr rdma_request(ibv_wr_opcode opcode, Remote remote) {
    ibv_send_wr request{};
    request.opcode = opcode;
    request.wr.rdma = {remote.address, static_cast<std::uint32_t>(remote.key)};
    return request;
}

} // namespace

Queues::Queues(rdma_cm_id &id, Number receives)
    : domain_(own(ibv_alloc_pd(id.verbs), "ibv_alloc_pd")),
      channel_(own(ibv_create_comp_channel(id.verbs), "ibv_create_comp_channel")),
      completions_(own(ibv_create_cq(id.verbs, static_cast<int>(send_queue_depth + receives),
                                     nullptr, channel_.get(), 0),
                       "ibv_create_cq")) {
    check(fcntl(channel_->fd, F_SETFL, O_NONBLOCK), "fcntl");
    check(ibv_req_notify_cq(completions_.get(), 0), "ibv_req_notify_cq");
    ibv_qp_init_attr attributes{};
    attributes.send_cq = attributes.recv_cq = completions_.get();
    attributes.cap = {send_queue_depth, static_cast<std::uint32_t>(receives), 1, 1, 0};
    attributes.qp_type = IBV_QPT_RC;
    attributes.sq_sig_all = 1;
    check(rdma_create_qp(&id, domain_.get(), &attributes), "rdma_create_qp");
    pair_.reset(&id);
}

void Queues::poll() {
    ibv_cq *queue = nullptr;
    void *context = nullptr;
    while (ibv_get_cq_event(channel_.get(), &queue, &context) == 0) {
        ibv_ack_cq_events(queue, 1);
    }
    check(ibv_req_notify_cq(completions_.get(), 0), "ibv_req_notify_cq");
    for (ibv_wc entry{}; ibv_poll_cq(completions_.get(), 1, &entry) > 0;) {
        const auto work = work_.extract(entry.wr_id);
        if (work.empty()) {
            continue;
        }
        Completion completion{entry.status, work.mapped().region.content(), {}, {}};
        if (entry.status == IBV_WC_SUCCESS && (entry.wc_flags & IBV_WC_WITH_IMM) != 0) {
            completion.immediate = ntohl(entry.imm_data);
        }
        if (entry.status == IBV_WC_SUCCESS && entry.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
            completion.data = {};
        }
        if (entry.status == IBV_WC_SUCCESS && entry.opcode == IBV_WC_RECV) {
            completion.data = completion.data.substr(0, entry.byte_len);
            // rxe hands on the kernel's flag, which has the other's value.
            if ((entry.wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)) != 0) {
                completion.invalidated = entry.invalidated_rkey;
            }
        }
        work.mapped().done(completion);
    }
}

void Queues::receive(Number size, Done done) {
    ibv_sge element = remember(Bytes(size, '\0'), std::move(done));
    ibv_recv_wr request{last_work_, nullptr, &element, 1};
    ibv_recv_wr *refused = nullptr;
    check(ibv_post_recv(pair_->qp, &request, &refused), "ibv_post_recv");
}

void Queues::send(std::string_view data, std::optional<Number> invalidate, Done done,
                  std::optional<Number> immediate) {
    ibv_send_wr request{};
    request.opcode = invalidate ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND;
    request.invalidate_rkey = static_cast<std::uint32_t>(invalidate.value_or(0));
    request.wr.rdma.rkey = request.invalidate_rkey; // where siw's provider looks for it
    if (immediate) {
        request.opcode = IBV_WR_SEND_WITH_IMM;
        request.imm_data = htonl(static_cast<std::uint32_t>(*immediate));
    }
    post(request, data, std::move(done));
}

void Queues::read(Remote source, Number size, Done done) {
    post(rdma_request(IBV_WR_RDMA_READ, source), Bytes(size, '\0'), std::move(done));
}

void Queues::write(Remote target, std::string_view data, Done done,
                   std::optional<Number> immediate) {
    auto request = rdma_request(immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE, target);
    request.imm_data = htonl(static_cast<std::uint32_t>(immediate.value_or(0)));
    post(request, data, std::move(done));
}

// A plain registration cannot be invalidated, so this takes a window. siw has none, and no need.
Remote Queues::expose(std::string_view content, unsigned access, Done done) {
    Handle<ibv_mw> window(ibv_alloc_mw(domain_.get(), IBV_MW_TYPE_2));
    Region region(*domain_, content,
                  IBV_ACCESS_LOCAL_WRITE | (window ? unsigned{IBV_ACCESS_MW_BIND} : access));
    Remote remote{region.element(0, 0).addr, region.get()->rkey};
    if (window) {
        ibv_send_wr request{};
        request.opcode = IBV_WR_BIND_MW;
        request.bind_mw = {window.get(),
                           ibv_inc_rkey(window->rkey),
                           {region.get(), remote.address, content.size(), access}};
        remote.key = request.bind_mw.rkey;
        post(request, {}, std::move(done));
    }
    exposed_.emplace(remote.key, Exposed{std::move(region), std::move(window)});
    return remote;
}

ibv_sge Queues::remember(std::string_view content, Done done) {
    // iWARP wants the target of a read to be writable from afar.
    const bool iwarp = domain_->context->device->transport_type == IBV_TRANSPORT_IWARP;
    Region region(*domain_, content,
                  IBV_ACCESS_LOCAL_WRITE | (iwarp ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0));
    const ibv_sge element = region.element(0, content.size());
    work_.emplace(++last_work_, Work{std::move(region), std::move(done)});
    return element;
}

void Queues::post(ibv_send_wr request, std::string_view content, Done done) {
    ibv_sge element = remember(content, std::move(done));
    request.wr_id = last_work_;
    request.sg_list = &element;
    request.num_sge = content.empty() ? 0 : 1;
    request.send_flags = IBV_SEND_SIGNALED;
    ibv_send_wr *refused = nullptr;
    check(ibv_post_send(pair_->qp, &request, &refused), "ibv_post_send");
}

} // namespace peer
