// SPDX-License-Identifier: GPL-2.0
// Things happen to a server while a device is away. The rules see only what it then offers.
#include "seeded.h"

#include <block/client/resume.h>

#include <set>
#include <vector>

namespace ibtrs::tests {
namespace {

struct Absence {
    ibnbd_info known{};
    ibnbd_info offer{};
    ibnbd_history past{};
    std::set<ibnbd_objection> harm; ///< what has really happened, or cannot be ruled out

    explicit Absence(Seeded &random) {
        known.instance = known.generation = known.identity.diskseq = 1;
        known.sectors = 1000;
        known.logical_block_size = 512;
        known.identity.wwid[0] = random.one_in(4) ? '\0' : 'a';
        known.flags = IBNBD_INFO_YOU_WROTE_LAST | (random.one_in(4) ? IBNBD_INFO_SHARED : 0);
        offer = known;
        past.writable = !random.one_in(4);
        past.same_session = random.chance();
        past.unflushed = past.writable && random.chance();
        past.writes_in_doubt = past.writable && !past.same_session && random.chance();
        change_the_disk(random);
        change_the_export(random);
    }

    void lose_cache() {
        if (past.unflushed) {
            harm.insert(IBNBD_CACHE_LOST);
        }
    }

    void change_the_disk(Seeded &random) {
        const bool rebooted = !past.same_session && random.chance();
        const bool swapped = random.one_in(6);
        offer.identity.boot_id[15] = rebooted ? 1 : 0;
        past.disk_was_away = random.one_in(6);
        if (swapped) {
            ++(random.chance() ? offer.identity.diskseq : offer.identity.start_sector);
            offer.identity.wwid[0] = random.chance() ? '\0' : 'b';
        }
        if (rebooted || swapped || past.disk_was_away) {
            lose_cache();
        }
        const bool both_named = known.identity.wwid[0] != 0 && offer.identity.wwid[0] != 0;
        if (swapped || (rebooted && !both_named)) {
            harm.insert(both_named ? IBNBD_OTHER_IDENTITY : IBNBD_NO_IDENTITY);
        }
        offer.sectors = random.one_in(6) ? 999 : 1000 + random.below(2);
        if (offer.sectors < 1000) {
            harm.insert(IBNBD_SMALLER);
        }
        if (random.one_in(10)) {
            offer.logical_block_size = 4096;
            harm.insert(IBNBD_OTHER_BLOCK_SIZE);
        }
    }

    void change_the_export(Seeded &random) {
        if (offer.identity.boot_id[15] != 0 || random.one_in(6)) {
            ++offer.instance;
            offer.flags ^= random.one_in(4) ? IBNBD_INFO_SHARED : 0;
            if (past.same_session) {
                harm.insert(IBNBD_EXPORT_REPLACED);
            }
        }
        const bool was_shared = (known.flags & IBNBD_INFO_SHARED) != 0;
        const bool is_shared = (offer.flags & IBNBD_INFO_SHARED) != 0;
        if (random.one_in(4)) {
            ++offer.generation;
            offer.flags &= ~__u32{IBNBD_INFO_YOU_WROTE_LAST};
            if (past.writable && !(was_shared && is_shared)) {
                harm.insert(IBNBD_OTHERS_WROTE);
            }
        }
        if (past.writes_in_doubt && (was_shared || is_shared)) {
            harm.insert(IBNBD_WRITE_IN_DOUBT);
        }
    }

    ibnbd_objection judge() {
        past.known = &known;
        return ibnbd_judge_offer(&past, &offer);
    }
};

TEST(Resume, ADeviceGoesOnExactlyWhenNoHarmCanHaveBeenDoneAndElseNamesARealOne) {
    Seeded random;
    std::set<ibnbd_objection> seen;
    for (int round = 0; round < 20000; ++round) {
        Absence absence(random);
        const ibnbd_objection objection = absence.judge();
        ASSERT_TRUE(objection == IBNBD_MAY_RESUME ? absence.harm.empty()
                                                  : absence.harm.contains(objection))
            << objection;
        seen.insert(objection);
    }
    EXPECT_EQ(seen.size(), IBNBD_OTHERS_WROTE + 1U);
}

TEST(Resume, AnOperatorExcusesOneCauseAndNeverAnotherIdentityOrBlockSize) {
    const std::vector<std::pair<ibnbd_cause, std::set<ibnbd_objection>>> excuses{
        {IBNBD_CAUSE_REMOVED, {IBNBD_EXPORT_REPLACED}},
        {IBNBD_CAUSE_ANOTHER_DISK, {IBNBD_NO_IDENTITY}},
        {IBNBD_CAUSE_BLOCK_SIZE, {}},
        {IBNBD_CAUSE_SHRUNK, {IBNBD_SMALLER}},
        {IBNBD_CAUSE_LOST_WRITES, {IBNBD_CACHE_LOST}},
        {IBNBD_CAUSE_ANOTHER_WRITER, {IBNBD_WRITE_IN_DOUBT, IBNBD_OTHERS_WROTE}}};
    Seeded random;
    for (int round = 0; round < 20000; ++round) {
        Absence absence(random);
        const auto &[cause, excused] = excuses[random.below(excuses.size())];
        absence.past.excused = 1UL << cause;
        for (const ibnbd_objection objection : excused) {
            absence.harm.erase(objection);
        }
        const ibnbd_objection objection = absence.judge();
        ASSERT_TRUE(objection == IBNBD_MAY_RESUME ? absence.harm.empty()
                                                  : absence.harm.contains(objection))
            << objection;
    }
}

} // namespace
} // namespace ibtrs::tests
