// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/rds_sockets.h"

#include <arpa/inet.h>
#include <linux/rds.h>

namespace ibtrs::tests {
namespace {

class RdsSockets : public FakeHost {
protected:
    RdsSockets() {
        tree.load_rds();
        adjust = [this](System &host) {
            host.read_rds_tables = [this] {
                ++readings;
                return tables;
            };
            host.socket_owners = [this] { return socket_owners(tree.root() + "/proc"); };
        };
    }

    void add_socket(std::uint64_t inode, const char *address, std::uint16_t port,
                    const char *peer = "::", std::uint16_t peer_port = 0) {
        add_row(tables.sockets, rds6_info_socket{4096, in6(address), in6(peer), htons(port),
                                                 htons(peer_port), 8192, inode});
    }

    void add_message(RdsTable &table, const char *address, std::uint16_t port, std::uint32_t size) {
        add_row(table,
                rds6_info_message{1, size, in6(address), in6("2001:db8::9"), htons(port), 9, 0, 0});
    }

    void add_process(const std::string &pid, const std::string &command, const Strings &files) {
        tree.put("proc/" + pid + "/comm", command);
        const auto folder = std::filesystem::path(tree.root()) / "proc" / pid / "fd";
        std::filesystem::create_directory(folder);
        for (std::size_t number = 0; number < files.size(); ++number) {
            std::filesystem::create_symlink(files[number], folder / std::to_string(number));
        }
    }

    RdsTables tables;
    std::size_t padding = 0;
    int readings = 0;

private:
    static in6_addr in6(const char *text) {
        in6_addr address{};
        EXPECT_EQ(::inet_pton(AF_INET6, text, &address), 1);
        return address;
    }

    void add_row(RdsTable &table, const auto &row) const {
        table.row_size = sizeof row + padding;
        table.bytes.append(reinterpret_cast<const char *>(&row), sizeof row).append(padding, 'x');
    }
};

TEST_F(RdsSockets, AreListedInOrderWithTheirOwnQueuesAndProcesses) {
    const char *ipv4 = "::ffff:192.0.2.2";
    add_socket(11, "2001:db8::2", 4000);
    add_socket(12, ipv4, 4000, "::ffff:192.0.2.1", 80);
    add_socket(13, ipv4, 300);
    add_socket(14, "::", 0);
    add_socket(15, "::", 0);
    tables.own_inode = 15;
    add_message(tables.unsent, ipv4, 4000, 1024);
    add_message(tables.unacknowledged, ipv4, 4000, 1024);
    add_message(tables.unacknowledged, ipv4, 0, 0); // the kernel's answer to a ping
    add_message(tables.unread, "2001:db8::2", 4000, 5);
    add_process("7", "db", {"/dev/null", "socket:[12]", "socket:[12]", "pipe:[11]"});
    add_process("80", "worker", {"socket:[12]", "socket:[99]"});
    add_process("self", "ibtrsctl", {"socket:[13]"});
    EXPECT_EQ(
        text("rds sockets"),
        "LOCAL               PEER                SEND-Q    SNDBUF   RECV-Q    RCVBUF  PROCESS\n"
        "-                   -                        0  4.00 KiB        0  8.00 KiB  -\n"
        "192.0.2.2:300       -                        0  4.00 KiB        0  8.00 KiB  -\n"
        "192.0.2.2:4000      192.0.2.1:80  2 (2.00 KiB)  4.00 KiB        0  8.00 KiB  "
        "db (7), worker (80)\n"
        "[2001:db8::2]:4000  -                        0  4.00 KiB  1 (5 B)  8.00 KiB  -\n");
}

TEST_F(RdsSockets, AProcesssNameStaysText) {
    add_socket(1, "::1", 5);
    add_process("7", "a\"\x1b[2J\n\xff", {"socket:[1]"});
    EXPECT_THAT(text("rds sockets"), HasSubstr(R"(a"\x1b[2J\x0a\xff (7))"));
    EXPECT_EQ(json("rds sockets").at("sockets").at(0).at("processes").at(0).at("command"),
              "a\"\x1b[2J\n\xef\xbf\xbd");
}

TEST_F(RdsSockets, LongerRowsAreUnderstoodAndShorterOnesRefused) {
    EXPECT_THAT(json("rds sockets").at("sockets"), IsEmpty());
    padding = 3;
    add_socket(1, "::1", 5);
    add_socket(2, "::1", 6);
    EXPECT_EQ(json("rds sockets").at("sockets").at(1).at("local_port"), 6);
    tables.sockets.bytes.pop_back();
    expect_failure("rds sockets", Failure::unsupported,
                   "a table of RDS has 109 bytes in rows of 55");
    tables.sockets.row_size = 0;
    expect_failure("rds sockets", Failure::unsupported, "in rows of 0");
}

TEST_F(RdsSockets, NoSocketIsOpenedWithoutTheModule) {
    tree.remove("kernel/ibtrs_rds");
    tree.remove("module/ibtrs_rds");
    expect_failure("rds sockets", Failure::no_module, "ibtrs_rds is not loaded");
    tree.put("module/rds/refcnt", "0");
    expect_failure("rds sockets", Failure::no_module, "rds holds AF_RDS");
    adjust = nullptr;
    expect_failure("rds sockets", Failure::unsupported, "running kernel only");
    EXPECT_EQ(readings, 0);
    EXPECT_THAT(loaded, IsEmpty());
}

} // namespace
} // namespace ibtrs::tests
