// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/address.h"
#include "ibtrs/config.h"
#include "seeded.h"

#include <string>

namespace ibtrs::tests {

class Random : public Seeded {
public:
    std::string bytes(std::size_t most);
    /// With a few bytes changed, dropped, repeated or cut off.
    std::string damaged(std::string text);
    Address address(Address::Family family);
    /// Its names come from a small set, so that two of them overlap.
    Config config();
    RdsConfig rds_config();

private:
    ExportSpec export_spec(int number);
    SessionConfig session(int number);
};

} // namespace ibtrs::tests
