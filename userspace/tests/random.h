// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/address.h"
#include "ibtrs/config.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace ibtrs::tests {

/// Repeats with $IBTRS_SEED, which a failure names, whichever other tests run.
class Random {
public:
    Random();

    std::int64_t between(std::int64_t least, std::int64_t most);
    std::size_t below(std::size_t end);
    bool chance() { return below(2) == 0; }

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

    testing::ScopedTrace trace_;
    std::mt19937_64 engine_;
};

} // namespace ibtrs::tests
