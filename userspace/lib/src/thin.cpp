// SPDX-License-Identifier: GPL-2.0
#include "thin.h"

#include "dm_task.h"

#include <unistd.h>

namespace ibtrs {
namespace {

constexpr std::uint64_t dm_sector_bytes = 512;
constexpr std::uint64_t metadata_block_bytes = 4096;

using Arena = std::unique_ptr<dm_pool, decltype(&dm_pool_destroy)>;

Arena new_arena() {
    return {dm_pool_create("ibtrs", 1024), dm_pool_destroy};
}

/// The one target of a thin pool or volume.
struct DmTarget {
    std::uint64_t bytes = 0;
    std::string status; ///< or its line of the table
};

std::optional<DmTarget> target_of(const Arena &arena, const LvmName &name, const char *layer,
                                  std::string_view wanted_type, int question = DM_DEVICE_STATUS) {
    const DmTask task = new_dm_task(question);
    const char *mapper_name =
        dm_build_dm_name(arena.get(), name.group.c_str(), name.volume.c_str(), layer);
    // Without a flush, which would commit the pool's metadata, and wait for a disk that hangs.
    if (!task || mapper_name == nullptr || dm_task_set_name(task.get(), mapper_name) == 0 ||
        dm_task_no_flush(task.get()) == 0 || dm_task_run(task.get()) == 0) {
        return std::nullopt;
    }
    std::uint64_t start = 0;
    std::uint64_t sectors = 0;
    char *type = nullptr;
    char *status = nullptr;
    dm_get_next_target(task.get(), nullptr, &start, &sectors, &type, &status);
    if (type == nullptr || type != wanted_type) {
        return std::nullopt;
    }
    return DmTarget{sectors * dm_sector_bytes, status};
}

const char *state_of(const dm_status_thin_pool &status) {
    if (status.read_only != 0 || status.needs_check != 0) {
        return "read_only";
    }
    return status.out_of_data_space != 0 ? "full" : "running";
}

} // namespace

Pool examine_pool(const std::string &name) {
    if (::geteuid() != 0) {
        return {name, "unknown"};
    }
    const Arena arena = new_arena();
    auto target = target_of(arena, checked_pool(name), "tpool", "thin-pool");
    if (!target) {
        target = target_of(arena, checked_pool(name), nullptr, "thin-pool"); // it has no volume yet
    }
    if (!target) {
        return {name, "inactive"};
    }
    dm_status_thin_pool *status = nullptr;
    if (dm_get_status_thin_pool(arena.get(), target->status.c_str(), &status) == 0 ||
        status->fail != 0 || status->total_data_blocks == 0) {
        return {name, "failed"};
    }
    const std::uint64_t block_bytes = target->bytes / status->total_data_blocks;
    return {name,
            state_of(*status),
            status->total_data_blocks * block_bytes,
            status->used_data_blocks * block_bytes,
            status->total_metadata_blocks * metadata_block_bytes,
            status->used_metadata_blocks * metadata_block_bytes};
}

bool is_known_to_zero_and_discard(const LvmName &pool) {
    const auto target = target_of(new_arena(), pool, "tpool", "thin-pool", DM_DEVICE_TABLE);
    return target && target->status.find("skip_block_zeroing") == std::string::npos &&
           target->status.find("ignore_discard") == std::string::npos;
}

std::optional<ThinUsage> examine_thin_volume(const LvmName &name) {
    const Arena arena = new_arena();
    const auto target = target_of(arena, name, nullptr, "thin");
    dm_status_thin *status = nullptr;
    if (!target || dm_get_status_thin(arena.get(), target->status.c_str(), &status) == 0) {
        return std::nullopt;
    }
    return ThinUsage{static_cast<std::int64_t>(target->bytes),
                     static_cast<std::int64_t>(status->mapped_sectors * dm_sector_bytes)};
}

std::optional<LvmName> lvm_name_of(const std::string &mapper_name) {
    const Arena arena = new_arena();
    char *group = nullptr;
    char *volume = nullptr;
    char *layer = nullptr;
    if (dm_split_lvm_name(arena.get(), mapper_name.c_str(), &group, &volume, &layer) == 0 ||
        *layer != '\0') {
        return std::nullopt;
    }
    return LvmName{group, volume};
}

} // namespace ibtrs
