// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/shutdown.h"

#include "ibtrs/disks.h"
#include "ibtrs/mirrors.h"
#include "ibtrs/reader.h"
#include "ibtrs/sysfs.h"
#include "layout.h"
#include "removals.h"

#include <fmt/format.h>

#include <cerrno>
#include <set>

namespace ibtrs {
namespace {

void check_released(int error_number, const std::string &object, std::string_view verb) {
    if (error_number == EBUSY) {
        throw Error(Failure::busy, object, "is in use",
                    "Order what uses it after remote-fs.target.", error_number);
    }
    if (error_number != 0) {
        throw system_error(object, verb, error_number);
    }
}

void plan_unmount(const System &system, const std::string &name, std::vector<Step> &steps) {
    const std::string object = "device " + name;
    if (const auto folders = system.mount_points(name); !folders.empty()) {
        steps.push_back({"unmount", object, fmt::to_string(fmt::join(folders, " ")),
                         [name](const Control &control) {
                             for (const auto &folder : control.system().mount_points(name)) {
                                 check_released(control.system().unmount(folder), folder,
                                                "unmounted");
                             }
                         }});
    }
}

void plan_layer(const System &system, const std::string &name, std::vector<Step> &steps) {
    plan_unmount(system, name, steps);
    const std::string object = "device " + name;
    const std::string folder = system.root + "/class/block/" + name;
    const bool is_array = Folder::open(folder + "/md").has_value();
    if (is_array || Folder::open(folder + "/dm")) {
        steps.push_back(
            {"stop", object, is_array ? "the array" : "the volume", [=](const Control &control) {
                 check_released(control.system().stop_layer(name), object, "stopped");
             }});
    }
}

/// Every program has been killed by now, so nobody can act on what becomes of I/O that waits.
void plan_mirror(const System &system, const Mirror &mirror, std::set<std::string> &planned,
                 std::vector<Step> &steps) {
    const Step stop{"stop_mirror", "mirror " + mirror.name, mirror.node.value_or(""),
                    [name = mirror.name](const Control &control) {
                        Mirrors(control.system()).stop(name, Force::yes);
                        forget_removal(control.system(), mirror_entry(name));
                    }};
    // Unmounting would wait for that I/O.
    if (mirror.state == "waiting" || mirror.state == "fenced") {
        steps.push_back(stop);
        steps.back().part = "give up";
    }
    for (const std::string &name :
         mirror.array ? stack_on(system.root, *mirror.array) : std::vector<std::string>{}) {
        if (planned.insert(name).second) {
            (name == mirror.array ? plan_unmount : plan_layer)(system, name, steps);
        }
    }
    steps.push_back(stop);
}

} // namespace

std::vector<Step> plan_timeout_cap(const std::vector<Device> &devices, std::int64_t seconds) {
    std::vector<Step> steps;
    for (const Device &device : devices) {
        if (device.no_path_timeout_s < 0 || device.no_path_timeout_s > seconds) {
            steps.push_back(
                {"set_device", "device " + device.name,
                 fmt::format("no_path_timeout_s={}", seconds), [=](const Control &control) {
                     control.set_device(device, {{"no_path_timeout_s", std::to_string(seconds)}});
                 }});
        }
    }
    return steps;
}

std::vector<Step> plan_release(const System &system, const std::vector<Device> &devices) {
    std::vector<Step> steps;
    std::set<std::string> planned;
    for (const Mirror &mirror : list_mirrors(system)) {
        plan_mirror(system, mirror, planned, steps);
    }
    for (const Device &device : devices) {
        for (const std::string &name : stack_on(system.root, device.name)) {
            if (planned.insert(name).second) {
                plan_layer(system, name, steps);
            }
        }
        steps.push_back({"unmap", "device " + device.name,
                         fmt::format("{}/{}", device.session, device.export_name),
                         [device](const Control &control) {
                             control.unmap(device, Force::no);
                             // It is to come back, so a later save must not drop it.
                             forget_removal(control.system(),
                                            disk_entry(device.session, device.export_name));
                         }});
    }
    return steps;
}

std::vector<Step> plan_unload(const System &system) {
    std::vector<Step> steps;
    const auto add = [&](const std::string &module, const char *detail,
                         const std::vector<std::string> &below) {
        if (!Folder::open(system.root + "/kernel/" + module)) {
            return;
        }
        steps.push_back({"unload", "module " + module, detail, [=](const Control &control) {
                             if (const int error = control.system().unload_module(module)) {
                                 throw system_error("module " + module, "unloaded", error);
                             }
                             // These stay if another service needs them.
                             for (const std::string &needed : below) {
                                 control.system().unload_module(needed);
                             }
                         }});
    };
    if (Reader(system.root).devices().empty()) {
        add("ibnbd_client", "with no disk left", {"ibtrs_client", "ibtrs_core"});
    }
    add("ibnbd_server", "after flushing its exports", {"ibtrs_server", "ibtrs_core"});
    // Each open socket holds the module. That endangers no data, so it is no failure.
    if (const auto rds = Folder::open(system.root + layout::rds_module());
        rds && rds->read("refcnt") == "0") {
        add("ibtrs_rds", "with no socket left", {"ibtrs_client", "ibtrs_server", "ibtrs_core"});
    }
    return steps;
}

} // namespace ibtrs
