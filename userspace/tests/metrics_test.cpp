// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"

namespace ibtrs::tests {
namespace {

using Metrics = FakeHost;

TEST_F(Metrics, AreInBaseUnitsWithCumulativeBuckets) {
    populate();
    tree.put(first_path + "/stats/rdma", "7 123456789012 0 0 2 3");
    tree.put(first_path + "/stats/rdma_lat_us",
             "< 1 us: 2 0\n< 2 us: 4 0\n>= 2 us: 1 0\nmaximum us: 9 0");
    const std::string shown = text("metrics");
    const std::string path = R"(path="ip:192.0.2.1",session="store",side="client"})";
    for (const std::string &line :
         Strings{"# TYPE ibtrs_path_bytes_total counter", "# TYPE ibtrs_path_up gauge",
                 "ibtrs_path_bytes_total{direction=\"read\"," + path + " 123456789012",
                 "ibtrs_path_rtt_seconds{" + path + " 0.00012",
                 R"(ibtrs_path_latency_seconds_bucket{direction="read",le="2e-06",)" + path + " 6",
                 R"(ibtrs_path_latency_seconds_bucket{direction="read",le="+Inf",)" + path + " 7",
                 R"(ibtrs_session_state{session="store",side="client",state="degraded"} 0)",
                 R"(ibnbd_export_sessions{device="/dev/vda",export="vol0"} 1)"}) {
        EXPECT_THAT(shown, HasSubstr("\n" + line + "\n"));
    }
    EXPECT_EQ(text("metrics --output " + tree.root() + "/ibtrs.prom"), "");
    EXPECT_EQ(tree.get("ibtrs.prom") + "\n", shown);
}

TEST_F(Metrics, APeersTextStaysWithinItsLabel) {
    tree.add_server_session("a@00000001", {{"peer_hostname", "x\"} 1\nfake{a=\"\\\xff"}});
    EXPECT_THAT(text("metrics"),
                HasSubstr(R"({peer_hostname="x\"} 1\\x0afake{a=\"\\\\xff",protocol="native")"));
}

TEST_F(Metrics, ShowANewStateAndCountWhatIsLeftOut) {
    tree.add_session("a", {{"state", "migrating"}});
    tree.add_session("b", {{"tos", "high"}});
    const Outcome outcome = run({"metrics"});
    EXPECT_THAT(outcome.out, HasSubstr("state=\"migrating\"} 1\n"));
    EXPECT_THAT(outcome.out, HasSubstr("\nibtrs_unreadable_objects 1\n"));
}

TEST_F(Metrics, HaveTheCountersAndPeersOfRdsOnlyWhileItIsLoaded) {
    EXPECT_THAT(text("metrics"), Not(HasSubstr("rds")));
    tree.put("module/rds/refcnt", "0");
    EXPECT_THAT(text("metrics"), testing::EndsWith("\nibtrs_rds_info{module=\"rds\"} 1\n"));
    populate_rds();
    tree.put("kernel/ibtrs_rds/counters", "send_queued 123456789012\nnew\"one} 3 more");
    const std::string shown = text("metrics");
    const std::string pair = R"({local="ip:192.0.2.2",peer="ip:192.0.2.1")";
    for (const std::string &line :
         Strings{R"(ibtrs_rds_info{module="ibtrs_rds"} 1)", "ibtrs_rds_peers 1",
                 "ibtrs_rds_max_peers 768", "# TYPE ibtrs_rds_statistics_total counter",
                 R"(ibtrs_rds_statistics_total{name="send_queued"} 123456789012)",
                 R"(ibtrs_rds_statistics_total{name="new\"one}"} 3)",
                 "ibtrs_rds_peer_state" + pair + R"(,state="connected"} 1)",
                 "ibtrs_rds_peer_state" + pair + R"(,state="idle"} 0)",
                 "ibtrs_rds_peer_info" + pair +
                     R"(,session="rds-192.0.2.2-192.0.2.1",side="client"} 1)",
                 "ibtrs_rds_peer_further_paths" + pair + "} 1"}) {
        EXPECT_THAT(shown, HasSubstr("\n" + line + "\n"));
    }
}

} // namespace
} // namespace ibtrs::tests
