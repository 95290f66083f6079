// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/config.h"
#include "ibtrs/text.h"

namespace ibtrs::tests {
namespace {

using ExportLoads = FakeHost;

TEST(Sizes, AreReadAsCoreutilsReadsThem) {
    EXPECT_EQ(parse_bytes("512"), 512);
    EXPECT_EQ(parse_bytes("200M"), 200 << 20);
    EXPECT_EQ(parse_bytes("200 mib"), 200 << 20);
    EXPECT_EQ(parse_bytes("200MB"), 200'000'000);
    EXPECT_EQ(parse_bytes("1.5g"), 3 << 29);
    EXPECT_EQ(parse_bytes("8P"), std::int64_t{1} << 53);
    for (const char *text :
         {"", "G", "-1G", "1.5", "1,5G", "1..5G", "9P", "1E", "1Gx", "5ib", "1e3", "nan"}) {
        EXPECT_EQ(parse_bytes(text), std::nullopt) << text;
    }
}

TEST_F(ExportLoads, LimitsAreSetSavedAndRefusedPastTheirRange) {
    populate();
    text("export set vol0 --max-iops 5000 --max-bandwidth 200M --shared");
    EXPECT_THAT(writes, ElementsAre("max_bandwidth 209715200", "max_iops 5000", "shared 1"));
    EXPECT_THAT(text("export list"), HasSubstr("vol0 is limited to 200 MiB/s"));
    const Json saved = Json::parse(text("save"));
    EXPECT_EQ(saved["version"], 2);
    EXPECT_EQ(parse_config(saved.dump(), "").exports->at(0).max_bandwidth, 200 << 20);
    expect_failure("export set vol0 --max-bandwidth 200", Failure::invalid, "--max-bandwidth");
    expect_failure("export set vol0 --max-iops -1", Failure::invalid, "--max-iops");
    expect_failure("export set vol0 --shared --no-shared", Failure::invalid, "has both");
}

TEST_F(ExportLoads, TheMetricsHaveEachExportAndClient) {
    populate();
    const std::string folder = "kernel/ibnbd_server/exports/vol0/";
    tree.put(folder + "stats", "read_requests 7\nread_ns 1500000000\nread_below_32_us 1\n"
                               "read_below_64_us 2\nread_slower 4");
    tree.put(folder + "session_stats", "store@0123abcd 7 4096 0 0 0 1 1500000000 2 0 99   ");
    const std::string metrics = text("metrics");
    for (
        const char *line :
        {R"(latency_seconds_bucket{export="vol0",le="6.4e-05",operation="read"} 3)",
         R"(latency_seconds_bucket{export="vol0",le="+Inf",operation="read"} 7)",
         R"(ibnbd_export_latency_seconds_sum{export="vol0",operation="read"} 1.5)",
         R"(client_errors_total{export="vol0",peer_hostname="client",session="store@0123abcd"} 1)"}) {
        EXPECT_THAT(metrics, HasSubstr(line));
    }
}

TEST(LoadRates, AClientThatHasOpenedAgainCountsFromZero) {
    ExportLoad before{"vol0", {{"read_requests", 100}, {"read_ns", 1000}}};
    ExportLoad after{"vol0", {{"read_requests", 120}, {"read_ns", 41000}}};
    ASSERT_TRUE(parse_client_loads("a@1 100 0 0 0 0 0 0 0 0", before));
    ASSERT_TRUE(parse_client_loads("a@1 8 0 0 0 0 0 0 0 0\nb@2 12 0 0 0 0 0 0 3 4", after));
    const ExportRates rates = rates_between(before, after, 2);
    EXPECT_EQ(rates.requests_per_s, 10);
    EXPECT_EQ(rates.mean_us, 2);
    EXPECT_EQ(rates.clients.at(0).reads_per_s, 4);
    EXPECT_EQ(rates.clients.at(1).waiting, 4);
    EXPECT_FALSE(parse_client_loads("a@1 1 2", after));
}

} // namespace
} // namespace ibtrs::tests
