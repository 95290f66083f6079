// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/modules.h"

#include "ibtrs/error.h"
#include "ibtrs/text.h"

#include <libkmod.h>
#include <sys/utsname.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <system_error>

namespace ibtrs {
namespace {

using Kmod = std::unique_ptr<kmod_ctx, decltype(&kmod_unref)>;
using Module = std::unique_ptr<kmod_module, decltype(&kmod_module_unref)>;

std::optional<std::string> modprobe_option(std::string_view letter, std::string_view word) {
    const char *options = ::secure_getenv("MODPROBE_OPTIONS");
    const auto words = split(options != nullptr ? options : "", " =");
    for (std::size_t index = 1; index < words.size(); ++index) {
        if (words[index - 1] == letter || words[index - 1] == word) {
            return std::string(words[index]);
        }
    }
    return std::nullopt;
}

Kmod open_kmod() {
    utsname kernel{};
    ::uname(&kernel);
    const auto root = modprobe_option("-d", "--dirname");
    const auto folder = root.value_or("") + "/lib/modules/" + kernel.release;
    const auto config = modprobe_option("-C", "--config");
    const std::array<const char *, 2> configs{config ? config->c_str() : nullptr, nullptr};

    Kmod kmod(kmod_new(root ? folder.c_str() : nullptr, config ? configs.data() : nullptr),
              kmod_unref);
    if (!kmod) {
        throw Error(Failure::no_module, "the module index", "cannot be opened", "Run depmod.");
    }
    // Its own messages would spoil the output, and the caller explains each failure.
    kmod_set_log_priority(kmod.get(), 0);
    return kmod;
}

/// Empty unless the module has a file, or is built into the kernel.
Module look_up_module(const Kmod &kmod, const std::string &name) {
    kmod_module *found = nullptr;
    kmod_module_new_from_name(kmod.get(), name.c_str(), &found);
    Module module(found, kmod_module_unref);
    if (module && kmod_module_get_path(module.get()) == nullptr &&
        kmod_module_get_initstate(module.get()) != KMOD_MODULE_BUILTIN) {
        module.reset();
    }
    return module;
}

} // namespace

bool module_is_installed(const std::string &name) {
    return look_up_module(open_kmod(), name) != nullptr;
}

void load_module(const std::string &name, const std::string &parameters) {
    const Kmod kmod = open_kmod();
    const Module module = look_up_module(kmod, name);
    if (!module) {
        throw Error(Failure::no_module, "module " + name, "is not installed for this kernel",
                    "Install this kernel's headers, and see that DKMS builds it: dkms status");
    }
    // An `install` line in modprobe.d would be run by a shell.
    const auto refuse_command = [](kmod_module *, const char *, void *) { return -ENOEXEC; };
    const int status = kmod_module_probe_insert_module(module.get(), 0, parameters.c_str(),
                                                       refuse_command, nullptr, nullptr);
    if (status == -EPERM && ::geteuid() != 0) {
        throw system_error("module " + name, "loaded", EPERM);
    }
    if (status == -EKEYREJECTED || status == -ENOKEY) {
        throw Error(Failure::no_module, "module " + name,
                    "is not signed with a key that this kernel trusts",
                    "Enrol DKMS's key, and reboot: mokutil --import /var/lib/dkms/mok.pub",
                    -status);
    }
    if (status != 0) {
        throw Error(Failure::no_module, "module " + name,
                    "cannot be loaded: " + std::generic_category().message(-status),
                    "Try modprobe " + name + ", and see the kernel's log: dmesg | tail", -status);
    }
}

int unload_module(const std::string &name) {
    const Kmod kmod = open_kmod();
    kmod_module *found = nullptr;
    int status = kmod_module_new_from_name(kmod.get(), name.c_str(), &found);
    const Module module(found, kmod_module_unref);
    if (module) {
        status = kmod_module_remove_module(module.get(), 0);
    }
    return status == -ENOENT ? 0 : -status;
}

} // namespace ibtrs
