// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/doctor.h"

namespace ibtrs::tests {
namespace {

class Diagnosing : public FakeHost {
protected:
    Diagnosing() {
        populate();
        tree.put(port + "/state", "4: ACTIVE");
        tree.put(port + "/link_layer", "Ethernet");
        tree.put(port + "/gid_attrs/ndevs/0", "eth0");
        tree.put("class/net/eth0/operstate", "up");
        tree.put("class/net/eth0/mtu", "9000");
    }

    /// All that is not well, a line each.
    std::string ailments() {
        System host = system();
        host.find_route = [this](const PathSpec &) { return route; };
        std::string lines;
        for (const Finding &finding : diagnose(host, reader().snapshot(), {})) {
            if (finding.severity != "ok") {
                lines += finding.severity + " " + finding.check + ": " + finding.message + ". " +
                         finding.next_step.value() + "\n";
            }
        }
        return lines;
    }

    const std::string port = "class/infiniband/rxe0/ports/1";
    std::optional<Route> route = Route{"eth0", {}, {}};
};

TEST_F(Diagnosing, AHealthyHostHasNoAilment) {
    EXPECT_EQ(ailments(), "");
    EXPECT_EQ(json("doctor").at("healthy"), true);
}

TEST_F(Diagnosing, AHostNeedsOnlyTheModuleOfItsRole) {
    tree.remove("kernel/ibnbd_server");
    EXPECT_THAT(ailments(), HasSubstr("warning modules: ibnbd_server is neither"));
    tree.remove("kernel/ibnbd_client");
    EXPECT_THAT(ailments(), HasSubstr("problem modules"));
    EXPECT_EQ(json("doctor", static_cast<int>(Failure::unhealthy)).at("healthy"), false);
}

TEST_F(Diagnosing, FindsMissingDevicesAndPortsThatAreDown) {
    tree.put(port + "/state", "2: INIT");
    tree.put(port + "/link_layer", "InfiniBand");
    EXPECT_THAT(ailments(), HasSubstr("rxe0 port 1 is init. Start a subnet manager"));
    EXPECT_THAT(ailments(), HasSubstr("problem rdma_device: no RDMA port is active"));
    tree.remove("class/infiniband");
    EXPECT_THAT(ailments(), HasSubstr("problem rdma_device: there is no RDMA device"));
}

TEST_F(Diagnosing, FollowsEachRouteToAnRdmaDevice) {
    route->interface = "vlan5";
    EXPECT_THAT(ailments(), HasSubstr("leaves by vlan5, which has no RDMA device"));
    tree.put("class/net/vlan5/lower_eth0/mtu", "9000");
    EXPECT_EQ(ailments(), "");
    tree.put("class/net/vlan5/operstate", "lowerlayerdown");
    EXPECT_THAT(ailments(), HasSubstr("leaves by vlan5, which has no link"));
    route.reset();
    EXPECT_THAT(ailments(), HasSubstr("ip:192.0.2.2,ip:192.0.2.1 has no route"));
}

TEST_F(Diagnosing, FindsAnIwarpDeviceByItsAddress) {
    tree.remove(port + "/gid_attrs");
    tree.put(port + "/gids/0", "0200:0000:0102:0000:0000:0000:0000:0000");
    tree.put("class/net/eth0/address", "02:00:00:00:01:03");
    EXPECT_THAT(ailments(), HasSubstr("eth0, which has no RDMA device"));
    tree.put("class/net/eth0/address", "02:00:00:00:01:02");
    EXPECT_EQ(ailments(), "");
}

TEST_F(Diagnosing, WarnsOfAnMtuThatRoceCannotUse) {
    route->mtu = 1500;
    EXPECT_THAT(ailments(), HasSubstr("with MTU 9000, but its route takes 1500"));
    tree.put("class/net/eth0/mtu", "576");
    EXPECT_THAT(ailments(), HasSubstr("MTU of 576 makes packets tiny"));
}

TEST_F(Diagnosing, TurnsALastFailureIntoANextStep) {
    tree.put(first_path + "/state", "disconnected");
    tree.put(first_path + "/detail", "reconnecting: the server refused the connection");
    EXPECT_THAT(ailments(), HasSubstr("refused the connection. Check that the server's module"));
    tree.put(first_path + "/detail", "disconnected");
    EXPECT_THAT(ailments(), HasSubstr("ibtrsctl path reconnect store ip:192.0.2.1"));
    tree.put("block/ibnbd0/ibnbd/state", "failed: the server lost unflushed writes");
    tree.put("block/ibnbd0/ibnbd/cause", "lost_writes");
    EXPECT_THAT(ailments(), HasSubstr("check its file system"));
}

TEST_F(Diagnosing, WarnsOfTheKernelsOwnRdsInPlaceOfOurs) {
    tree.put("module/rds/refcnt", "0");
    EXPECT_THAT(ailments(),
                testing::MatchesRegex("warning modules: .* rds holds AF_RDS.*modprobe -r.*"));
    EXPECT_EQ(json("doctor").at("healthy"), true);
}

TEST_F(Diagnosing, AHostOfRdsAloneNeedsNoBlockModule) {
    populate_rds();
    EXPECT_EQ(ailments(), "");
    tree.remove("kernel/ibnbd_server");
    tree.remove("kernel/ibnbd_client");
    EXPECT_THAT(ailments(), Not(HasSubstr("problem")));
}

TEST_F(Diagnosing, FindsWhatKeepsAnRdsPeerAway) {
    tree.load_rds({{"allow", "192.0.2.0/24"}, {"max_peers", "1"}});
    tree.add_rds_peer(rds_pair, {{"state", "connecting"}, {"paths", "ip:198.51.100.9"}});
    route.reset();
    const std::string found = ailments();
    EXPECT_THAT(found,
                HasSubstr("problem rds: RDS peer " + rds_pair + " is connecting. Check that"));
    EXPECT_THAT(found, HasSubstr("uses 198.51.100.9, which the allow-list lacks"));
    EXPECT_THAT(found, Not(HasSubstr("uses 192.0.2.1")));
    EXPECT_THAT(found, HasSubstr("ip:198.51.100.9 has no route"));
    EXPECT_THAT(found, HasSubstr("warning rds: RDS has 1 peers, the most it can"));
}

} // namespace
} // namespace ibtrs::tests
