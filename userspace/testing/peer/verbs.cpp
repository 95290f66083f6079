// SPDX-License-Identifier: GPL-2.0
#include "verbs.h"

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <system_error>

#include <netdb.h>

namespace peer {

void check(int result, const char *call) {
    if (result != 0) {
        throw std::system_error(result < 0 ? errno : result, std::generic_category(), call);
    }
}

Handle<rdma_cm_id> make_id(rdma_event_channel &channel) {
    rdma_cm_id *id = nullptr;
    check(rdma_create_id(&channel, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
    return Handle<rdma_cm_id>(id);
}

Address::Address(const std::string &host, Number port) {
    addrinfo hints{};
    hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
    addrinfo *found = nullptr;
    if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
        throw std::invalid_argument("not an address: " + host);
    }
    std::memcpy(&storage_, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
}

Region::Region(ibv_pd &domain, std::string_view content, unsigned access)
    : memory_(content.size() + 1) {
    content.copy(memory_.data(), content.size());
    region_ = own(ibv_reg_mr(&domain, memory_.data(), memory_.size(), access), "ibv_reg_mr");
}

ibv_sge Region::element(std::size_t offset, std::size_t size) const {
    return {reinterpret_cast<std::uintptr_t>(memory_.data() + offset),
            static_cast<std::uint32_t>(size), region_->lkey};
}

} // namespace peer
