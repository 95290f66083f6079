// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "fake_host.h"

namespace ibtrs::tests {

/// A host whose logical volumes come, go and are renamed.
class HostWithDisks : public FakeHost {
protected:
    HostWithDisks() {
        adjust = [this](System &host) {
            host.kernel_name = [this](const std::string &path) {
                return nodes.contains(path) ? std::optional(nodes.at(path)) : std::nullopt;
            };
            host.is_block_device = [this](const std::string &path) { return nodes.contains(path); };
            host.lasting_path = [](const std::string &path) { return path; };
            host.refusal_to_claim = [this](const std::string &path) { return claims[path]; };
            host.stop_layer = [this](const std::string &name) {
                writes.push_back("stop " + name);
                return 0;
            };
        };
    }

    /// `link` leads to it from now on.
    void plug(const std::string &name, const std::string &id, const std::string &link) {
        tree.put("class/block/" + name + "/dm/uuid", id);
        tree.put("class/block/" + name + "/dev", "253:0");
        nodes["/dev/" + name] = nodes[link] = name;
    }

    void unplug(const std::string &name) {
        tree.remove("class/block/" + name);
        std::erase_if(nodes, [&](const auto &node) { return node.second == name; });
    }

    /// As a reload of the module would, which ibtrsctl knows nothing of.
    void lose_exports() {
        tree.remove("kernel/ibnbd_server/exports");
        writes.clear();
    }

    std::map<std::string, std::string> nodes; ///< the kernel's name for each path
    std::map<std::string, int> claims;        ///< the errno that claiming a path meets
    const std::string file = tree.root() + "/config.json";
};

} // namespace ibtrs::tests
