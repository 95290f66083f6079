// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/system.h"

#include "ibtrs/disks.h"
#include "ibtrs/error.h"
#include "ibtrs/modules.h"
#include "ibtrs/probe.h"
#include "ibtrs/sysfs.h"
#include "layers.h"
#include "rds_calls.h"
#include "thin.h"

#include <sys/stat.h>

#include <filesystem>
#include <memory>

namespace ibtrs {

System System::at(const std::string &root) {
    if (!Folder::open(root)) {
        throw Error(Failure::not_found, "the sysfs root " + root, "is not a folder",
                    "Name the folder that holds kernel/ and block/, usually /sys.");
    }
    System system;
    system.root = root;
    system.write = write_attribute;
    system.resolve = resolve_host;
    if (root == "/sys" || root == "/sys/") {
        system.load_module = ibtrs::load_module;
        system.module_is_installed = ibtrs::module_is_installed;
        system.find_route = ibtrs::find_route;
        system.is_block_device = [](const std::string &path) {
            struct stat status {};
            return ::stat(path.c_str(), &status) == 0 && S_ISBLK(status.st_mode);
        };
        system.kernel_name = ibtrs::kernel_name;
        system.lasting_path = [](const std::string &path) { return ibtrs::lasting_path(path); };
        system.mount_points = ibtrs::mount_points;
        system.unmount = ibtrs::unmount;
        system.stop_layer = ibtrs::stop_layer;
        system.unload_module = ibtrs::unload_module;
        system.read_rds_tables = ibtrs::read_rds_tables;
        system.socket_owners = [] { return ibtrs::socket_owners(); };
        system.ping_rds = ibtrs::ping_rds;
        system.state_folder = "/var/lib/ibtrs";
        system.run_folder = "/run/ibtrs";
        system.config_file = "/etc/ibtrs/config.json";
        system.key_folder = "/etc/ibtrs";
        system.volume_folder = "/etc/ibtrs/volumes";
        system.is_regular_file = [](const std::string &path) {
            std::error_code ignored;
            return std::filesystem::is_regular_file(path, ignored);
        };
        system.examine_pool = ibtrs::examine_pool;
        system.host_id = [] { return ibtrs::host_id(); };
        system.refusal_to_claim = ibtrs::refusal_to_claim;
        system.largest_packet = ibtrs::largest_packet;
        system.listen = [] {
            return std::bind_front(&EventListener::next, std::make_shared<EventListener>());
        };
    }
    return system;
}

} // namespace ibtrs
