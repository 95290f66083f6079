// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/files.h"
#include "ibtrs/sysfs.h"

#include <sys/resource.h>

#include <csignal>

namespace ibtrs::tests {
namespace {

using Replacing = FakeHost;
namespace fs = std::filesystem;

TEST_F(Replacing, KeepsTheModeAndALink) {
    const fs::path root = tree.root();
    tree.put("real", "old");
    fs::permissions(root / "real", fs::perms::owner_read | fs::perms::owner_write);
    fs::create_symlink("real", root / "link");
    replace_file(root / "link", "new\n");
    EXPECT_EQ(tree.get("real"), "new");
    EXPECT_TRUE(fs::is_symlink(root / "link"));
    EXPECT_EQ(fs::status(root / "real").permissions(),
              fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Replacing, AWriteThatFailsHalfwayLeavesTheOldFileAndNoOther) {
    tree.put("file", "old");
    rlimit usual{};
    ::getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit tiny{100, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &tiny);
    const auto error =
        error_of([&] { replace_file(tree.root() + "/file", std::string(200, 'x')); });
    ::setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);
    EXPECT_THAT(error, HasSubstr("cannot be written: File too large"));
    EXPECT_EQ(tree.get("file"), "old");
    EXPECT_EQ(std::distance(fs::directory_iterator(tree.root()), {}), 1);
}

TEST_F(Replacing, RefusesWhatIsNoFile) {
    expect_failure("save " + tree.root(), Failure::invalid, "is not a regular file");
    expect_failure("save " + tree.root() + "/no/file", Failure::not_found, "cannot be written");
}

TEST(Files, AnEndlessOneIsReadOnlyUpToTheLimit) {
    EXPECT_EQ(read_file("/dev/zero", 100'000).size(), 100'000U);
}

TEST(Files, AnAttributeIsWrittenInOnePieceOrNotAtAll) {
    const fake::Tree tree;
    const std::string file = tree.root() + "/file";
    tree.put("file", "a longer value");
    EXPECT_EQ(write_attribute(file, "1"), 0);
    EXPECT_THAT(error_of([&] { write_attribute(file, std::string(4096, 'x')); }),
                HasSubstr("takes up to 4095 bytes"));
    EXPECT_EQ(tree.get("file"), "1");
    EXPECT_THAT(error_of([&] { write_attribute(file + "2", "1"); }), HasSubstr("not_found"));
}

} // namespace
} // namespace ibtrs::tests
