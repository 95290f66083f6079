// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/stats.h"
#include "random.h"

#include <fmt/format.h>

#include <bit>
#include <cerrno>

namespace ibtrs::tests {
namespace {

using Stats = FakeHost;

const std::string some_latencies = "< 64 us: 0 0\n< 128 us: 90 0\n< 256 us: 0 0\n< 512 us: 9 0\n"
                                   ">= 512 us: 1 0\nmaximum us: 7000 0";

TEST(StatsFiles, FieldsAndLinesOfANewerModuleArePassedOver) {
    PathStats stats;
    ASSERT_TRUE(parse_stats_file("rdma", "1 2 3 18446744073709551615 5 6 7 new\nmore", stats));
    EXPECT_EQ(stats.write_bytes, 18446744073709551615U);
    EXPECT_EQ(stats.failed_over, 6U);
    ASSERT_TRUE(parse_stats_file("rdma_lat_us", some_latencies + " 5\nmean us: 1 1\nnote", stats));
    EXPECT_EQ(stats.read_latency->requests, 100U);
    ASSERT_TRUE(parse_stats_file("transport", "frames_sent 4\nmode fast\nnew_one 9 1", stats));
    EXPECT_THAT(stats.transport,
                ElementsAre(testing::Pair("frames_sent", 4), testing::Pair("new_one", 9)));
}

TEST(StatsFiles, AShortOrForeignFileIsMalformed) {
    PathStats stats;
    EXPECT_FALSE(parse_stats_file("rdma", "1 2 3 4 5", stats));
    EXPECT_FALSE(parse_stats_file("wc_completion", "3 nan", stats));
    EXPECT_FALSE(parse_stats_file("cpu_migration", "from: 1 2\nto: 1", stats));
    EXPECT_FALSE(parse_stats_file("rdma_lat_us", "off", stats));
}

TEST_F(Stats, DamagedFilesNeverGiveDisorderedPercentiles) {
    populate();
    tree.put(first_path + "/stats/rdma_lat_us", some_latencies);
    Random random;
    for (const Attribute &row : attributes()) {
        if (row.place != Place::client_stats) {
            continue;
        }
        const std::string good = tree.get(fmt::format("{}/stats/{}", first_path, row.file));
        for (int round = 0; round < 100; ++round) {
            PathStats stats;
            parse_stats_file(row.file, random.damaged(good), stats);
            const Latency latency = stats.read_latency.value_or(Latency{});
            ASSERT_LE(latency.p999_us, latency.max_us);
        }
    }
}

TEST(Percentiles, AreAtMostTwiceTheTrueOnesAndNeverLess) {
    Random random;
    for (int round = 0; round < 100; ++round) {
        std::vector<std::uint64_t> times(1 + random.below(1500));
        std::vector<LatencyBucket> buckets;
        for (unsigned power = 0; power <= 20; ++power) {
            buckets.push_back({std::uint64_t{1} << power, 0});
        }
        for (std::uint64_t &time : times) {
            time = 1 + random.below(std::size_t{1} << random.below(20));
            ++buckets.at(std::bit_width(time)).requests;
        }
        std::ranges::sort(times);
        const Latency latency = summarise(buckets, times.back());
        for (const auto &[found, per_mille] : {std::pair{latency.p50_us, 500U},
                                               {latency.p90_us, 900U},
                                               {latency.p99_us, 990U},
                                               {latency.p999_us, 999U}}) {
            const std::uint64_t exact = times.at((times.size() * per_mille + 999) / 1000 - 1);
            ASSERT_GE(found.value(), exact);
            ASSERT_LE(found.value(), 2 * exact);
        }
    }
}

TEST(Rates, CoverTheIntervalAloneAndSurviveAReset) {
    PathStats before;
    PathStats after;
    parse_stats_file("rdma", "100 4000 500 0 0 0", before);
    parse_stats_file("rdma", "300 8000 10 0 0 0", after);
    parse_stats_file("rdma_lat_us", "< 8 us: 900 0\n< 16 us: 0 0\nmaximum us: 7 0", before);
    parse_stats_file("rdma_lat_us", "< 8 us: 900 0\n< 16 us: 0 5\nmaximum us: 7 12", after);
    const PathRates rates = rates_between(before, after, 2);
    EXPECT_EQ(rates.reads_per_s, 100);
    EXPECT_EQ(rates.read_bytes_per_s, 2000);
    EXPECT_EQ(rates.writes_per_s, 5);
    EXPECT_EQ(rates.p50_us, 12U);
}

TEST_F(Stats, ShowHistogramsAndPercentiles) {
    populate();
    tree.put(first_path + "/stats/rdma", "100 409600 0 0 2 3");
    tree.put(first_path + "/stats/rdma_lat_us", some_latencies);
    tree.put(first_path + "/stats/sg_entries", "0: 0\n1: 7\n< 8: 2\n>= 8: 1\ntotal: 10");
    const std::string shown = text("stats store 192.0.2.1");
    EXPECT_THAT(shown, HasSubstr("100 (400 KiB)"));
    EXPECT_THAT(shown, HasSubstr("  1: 7, 2-7: 2, 8 or more: 1\n"));
    EXPECT_THAT(shown, testing::EndsWith(R"(
  read latency: p50 128 us, p90 128 us, p99 512 us, p99.9 7.00 ms, max 7.00 ms
    < 128 us  90  ########################################
    < 256 us   0
    < 512 us   9  ####
      longer   1  #
)"));
    const Json paths = json("stats").at("paths");
    ASSERT_EQ(paths.size(), 3U);
    EXPECT_EQ(paths[0]["read_latency"]["p99_us"], 512);
    EXPECT_EQ(paths[0]["failed_over"], 3);
    EXPECT_EQ(paths[2]["failed_over"], nullptr);
    EXPECT_THAT(writes, IsEmpty());
}

TEST_F(Stats, ResetAndTimingReachOnlyTheChosenPaths) {
    populate();
    text("stats store --reset");
    EXPECT_THAT(writes, ElementsAre("reset_all 1", "reset_all 1"));
    writes.clear();
    EXPECT_EQ(text("stats store ip:192.0.2.1 --timing on"), "");
    text("stats store@0123abcd --timing off --reset");
    EXPECT_THAT(writes, ElementsAre("rdma_lat_us 1", "reset_all 1"));
    refusals["reset_all"] = ENODEV;
    EXPECT_EQ(json("stats --reset").at("paths").size(), 3U);
}

} // namespace
} // namespace ibtrs::tests
