// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <random>
#include <string>

namespace ibtrs::tests {

/// Repeats with $IBTRS_SEED, which a failure names, whichever other tests run.
class Seeded {
public:
    Seeded()
        : trace_(__FILE__, __LINE__, "IBTRS_SEED=" + run_seed()),
          engine_(std::hash<std::string>{}(
              run_seed() + testing::UnitTest::GetInstance()->current_test_info()->name())) {}

    std::int64_t between(std::int64_t least, std::int64_t most) {
        return std::uniform_int_distribution(least, most)(engine_);
    }
    std::size_t below(std::size_t end) {
        return std::uniform_int_distribution<std::size_t>(0, end - 1)(engine_);
    }
    bool one_in(std::size_t times) { return below(times) == 0; }
    bool chance() { return one_in(2); }

private:
    static const std::string &run_seed() {
        static const std::string seed = [] {
            const char *given = std::getenv("IBTRS_SEED");
            std::string text =
                given != nullptr ? given : std::to_string(std::random_device{}() / 2);
            // At once, since a sanitizer's report ends the process.
            std::cerr << "IBTRS_SEED=" << text << '\n';
            return text;
        }();
        return seed;
    }

    testing::ScopedTrace trace_;
    std::mt19937_64 engine_;
};

} // namespace ibtrs::tests
