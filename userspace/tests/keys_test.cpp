// SPDX-License-Identifier: GPL-2.0
#include "fake_host.h"
#include "ibtrs/files.h"
#include "ibtrs/keys.h"

#include <filesystem>

namespace ibtrs::tests {
namespace {

namespace fs = std::filesystem;

// Alice's pair in RFC 7748.
const std::string private_text = "dwdtCnMYpX08FsFyUbJmRd9ML4frwJkqsXf7pR25LCo=";
const std::string own_key = "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a";
const std::string key_a(64, 'a');
const std::string key_b(64, 'b');

class Keys : public FakeHost {
protected:
    Keys() {
        populate();
        adjust = [this](System &host) { host.key_folder = tree.root() + "/etc"; };
        tree.put("kernel/ibtrs_core/public_keys", own_key);
        tree.put("kernel/ibtrs_core/private_keys", "");
        tree.put(exported + "/allow_keys", "");
        tree.put(exported + "/min_protect", "none");
    }

    void put_key_file(const std::string &content) {
        tree.put("etc/host.key", content);
        fs::permissions(key_file, fs::perms::owner_read | fs::perms::owner_write);
    }

    void key_the_session() {
        for (const std::string &folder : {session_folder, served_folder}) {
            tree.put(folder + "/protect", "encrypt");
        }
        tree.put(session_folder + "/server_key", own_key);
        tree.put(served_folder + "/client_key", key_a);
        tree.put(exported + "/allow_keys", key_a);
    }

    const std::string key_file = tree.root() + "/etc/host.key";
    const std::string exported = "kernel/ibnbd_server/exports/vol0";
};

TEST_F(Keys, AreMadeOnceAndClosedToOthers) {
    const std::string first = text("key show");
    EXPECT_THAT(first, testing::MatchesRegex("[0-9a-f]{64}\n"));
    EXPECT_EQ(fs::status(key_file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    EXPECT_NE(text("key next"), first);
    EXPECT_EQ(text("key show"), first);
    fs::permissions(key_file, fs::perms::group_read, fs::perm_options::add);
    expect_failure("key show", Failure::refused, "is open to other users");
}

TEST_F(Keys, AreReadHoweverAnEditorSavedThem) {
    for (const std::string form : {"ibtrs-private-key 1 KEY", "ibtrs-private-key 1 KEY\r\n\r",
                                   "\xef\xbb\xbfibtrs-private-key\t1  KEY "}) {
        put_key_file(std::string(form).replace(form.find("KEY"), 3, private_text));
        EXPECT_EQ(text("key show"), own_key + "\n");
    }
}

TEST_F(Keys, ThatAreDamagedAreNeitherReplacedNorQuoted) {
    for (const std::string &content :
         {std::string(), private_text, "ibtrs-private-key 1 " + private_text.substr(4)}) {
        put_key_file(content);
        const std::string before = read_file(key_file, 1000);
        expect_failure("key show", Failure::bad_config, "holds no private key");
        EXPECT_THAT(run({"key", "show"}).err, Not(HasSubstr(private_text.substr(4, 8))));
        EXPECT_EQ(read_file(key_file, 1000), before);
    }
    put_key_file("ibtrs-private-key 2 " + private_text);
    expect_failure("key show", Failure::unsupported, "a later release");
}

TEST_F(Keys, ThatAreMalformedEachHaveTheirOwnMessage) {
    const std::string line = "map store b --server-key ";
    expect_failure(line + key_a.substr(1), Failure::invalid, "63 characters");
    expect_failure(line + "g" + key_a.substr(1), Failure::invalid, "character 1 is no hex");
    const Outcome pasted =
        run({"export", "set", "vol0", "--allow-key-add", "ibtrs-private-key 1 " + private_text});
    EXPECT_THAT(pasted.err, HasSubstr("is a private key"));
    EXPECT_THAT(pasted.err, Not(HasSubstr(private_text)));
    EXPECT_NE(run({"export", "set", "vol0", "--allow-key", ""}).status, 0);
    EXPECT_THAT(writes, IsEmpty());
    EXPECT_EQ(checked_key(" " + std::string(64, 'A') + "\r\n", "a key"), key_a);
}

TEST_F(Keys, AreRevokedWithoutOpeningTheExport) {
    key_the_session();
    EXPECT_THAT(text("export set vol0 --allow-key-add " + key_b), Not(HasSubstr("store@")));
    EXPECT_THAT(text("export set vol0 --allow-key-remove " + key_a), HasSubstr("store@0123abcd"));
    text("export set vol0 --allow-key-remove " + key_b);
    text("export set vol0 --allow-key none");
    EXPECT_THAT(writes, ElementsAre("allow_keys " + key_a + "," + key_b, "allow_keys " + key_b,
                                    "allow_keys nobody", "allow_keys none"));
}

TEST_F(Keys, AreSavedAndAChangedOneIsAppliedInPlace) {
    key_the_session();
    const std::string file = tree.root() + "/saved.json";
    text("save " + file);
    const Json saved = Json::parse(read_file(file, 1 << 20));
    EXPECT_EQ(saved["version"], 2);
    EXPECT_EQ(saved["exports"][0]["allow_keys"], Json::array({key_a}));
    EXPECT_EQ(saved["sessions"][0]["server_key"], own_key);

    tree.put(session_folder + "/server_key", key_b);
    tree.put(exported + "/allow_keys", "");
    text("apply " + file);
    EXPECT_THAT(writes, ElementsAre("allow_keys " + key_a, "server_key " + own_key));
}

TEST_F(Keys, ThatTheModulesLackAreAProblemForTheDoctor) {
    key_the_session();
    tree.put("kernel/ibtrs_core/public_keys", "");
    EXPECT_THAT(run({"doctor"}).out, HasSubstr("the modules lack this host's own"));
}

TEST(RdsKeys, TakeNamesAndNetworks) {
    EXPECT_THAT(
        parse_rds_keys({"node=" + key_a + ", 198.51.100.0/24=" + key_b}, resolve_known_host),
        ElementsAre("192.0.2.7/32=" + key_a, "198.51.100.0/24=" + key_b));
    for (const std::string &list : {std::string(), key_a, "any=" + key_a, std::string("node=")}) {
        EXPECT_THAT(error_of([&] { parse_rds_keys({list}); }), HasSubstr("no PEER=KEY"));
    }
}

} // namespace
} // namespace ibtrs::tests
