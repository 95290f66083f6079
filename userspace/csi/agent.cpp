// SPDX-License-Identifier: GPL-2.0
#include "agent.h"

#include "capability.h"
#include "ibtrs/reader.h"
#include "ibtrs/text.h"

#include <fmt/format.h>

namespace ibtrs::csi {
namespace {

std::string trouble_with(const Pool &pool) {
    const auto is_nearly_full = [](const auto &used, const auto &all) {
        return 100 * used.value_or(0) >= Pool::nearly_full_percent * all.value_or(0);
    };
    if (pool.state != "running") {
        return fmt::format("pool {} is {}", pool.name, pool.state);
    }
    return is_nearly_full(pool.data_used_bytes, pool.data_bytes) ||
                   is_nearly_full(pool.metadata_used_bytes, pool.metadata_bytes)
               ? fmt::format("pool {} is nearly full", pool.name)
               : "";
}

} // namespace

Agent::Agent(const System &system, std::string pool, const std::vector<std::string> &paths)
    : control_(system), volumes_(system), pool_name_(std::move(pool)),
      files_(system.key_folder + "/csi/" + pool_name_), pool_(system.examine_pool(pool_name_)) {
    for (const std::string &path : paths) {
        paths_.push_back(
            PathSpec{std::nullopt, parse_path(path, system.resolve).destination}.text());
    }
    for (const std::string &name : files_.names()) {
        files_.read(name, manifests_[name]);
    }
    make_host_key(system, WhichKey::current);
    control_.start_server(std::nullopt);
}

void Agent::describe_pool(pb::View &view) {
    // During a change, which may be long, the last figures must do.
    const std::unique_lock no_change(changes_, std::try_to_lock);
    const auto fresh =
        no_change ? std::optional(control_.system().examine_pool(pool_name_)) : std::nullopt;
    const std::scoped_lock lock(mutex_);
    pool_ = fresh.value_or(pool_);
    std::int64_t promised = 0;
    for (const auto &[name, manifest] : manifests_) {
        for (const pb::Member &member : manifest.members()) {
            if (member.contact().key() == view.contact().key() && kind_of(name) == Kind::volume) {
                promised += size_on(member, manifest);
            }
        }
    }
    view.set_pool(pool_name_);
    view.set_trouble(trouble_with(pool_));
    view.set_free_bytes(pool_.data_bytes.value_or(0) - pool_.data_used_bytes.value_or(0));
    view.set_unpromised_bytes(pool_.data_bytes.value_or(0) - promised);
}

void Agent::describe_volume(pb::Holding &holding) const {
    const std::string &name = holding.manifest().name();
    holding.set_has_volume(is_in_pool(name));
    if (!holding.has_volume()) {
        return;
    }
    const auto found = Reader(control_.system().root).find_export(name);
    holding.set_trouble(found ? printable(found->reason.value_or("")) : "it is not exported");
    const MirrorPart part =
        found ? found->mirror.value_or(MirrorPart{}) : MirrorPart{"", "unknown"};
    holding.set_mirror_stamp(part.stamp);
    holding.set_mirror_role(part.role);
    for (const std::string &leg : part.current_legs) {
        holding.add_current_servers(server_in_session(leg));
    }
}

Status Agent::Look(Call *, const pb::LookRequest *request, pb::View *view) {
    return answer("Look", request->name(), [&] {
        Reader reader(control_.system().root);
        pb::Contact &contact = *view->mutable_contact();
        contact.set_key(read_host_keys(control_.system()).current.value_or(""));
        contact.mutable_paths()->Assign(paths_.begin(), paths_.end());
        contact.set_port(reader.listen_port().value_or(0));
        contact.set_tcp_port(reader.tcp_port().value_or(0));
        describe_pool(*view);
        if (contact.port() == 0 || contact.key().empty()) {
            view->set_trouble("ibnbd_server is not loaded, or the host has no key");
        }
        {
            const std::scoped_lock lock(mutex_);
            for (const auto &[name, manifest] : manifests_) {
                if (request->all() || name == request->name()) {
                    *view->add_holdings()->mutable_manifest() = manifest;
                }
            }
        }
        for (pb::Holding &holding : *view->mutable_holdings()) {
            describe_volume(holding);
        }
    });
}

std::unique_lock<std::mutex> Agent::begin_change(const Call &call) {
    std::unique_lock lock(changes_);
    // Its controller has gone on to other things, which this must not undo.
    if (call.IsCancelled()) {
        throw Refusal(Code::CANCELLED, "its caller has given up");
    }
    return lock;
}

bool Agent::is_in_pool(const std::string &name) const {
    System without_mapper = control_.system();
    without_mapper.examine_pool = nullptr;
    return is_volume(without_mapper, name) &&
           list_volume(without_mapper, name).volumes.at(0).pool == pool_name_;
}

bool Agent::has_own(const std::string &name) const {
    if (!kind_of(name)) {
        throw Refusal(Code::PERMISSION_DENIED, in_quotes(name) + " is no name of this driver's");
    }
    const bool exists = is_in_pool(name);
    if (exists && !manifests_.contains(name)) {
        throw Refusal(Code::PERMISSION_DENIED, name + " was not made by this agent");
    }
    return exists;
}

void Agent::make(const pb::PutRequest &request) const {
    const std::string &name = request.manifest().name();
    const pb::Settings &settings = request.manifest().settings();
    const auto rules = [&](ExportSpec &spec) {
        spec.allow = {"any"};
        spec.allow_keys = std::vector<std::string>{};
        spec.min_protect = settings.protect();
        spec.tcp = settings.paths() != "rdma" && std::ranges::any_of(paths_, [](const auto &path) {
                       return path.starts_with("tcp:");
                   });
        spec.max_iops = settings.max_iops();
        spec.max_bandwidth = settings.max_bandwidth();
    };
    if (request.origin().empty()) {
        volumes_.create(name, pool_name_, request.size_bytes(), rules);
    } else if (!has_own(request.origin())) {
        throw no_such(request.origin());
    } else if (kind_of(name) == Kind::snapshot) {
        volumes_.snapshot(request.origin(), name, rules);
    } else {
        volumes_.clone(request.origin(), name, rules);
        grow(request);
    }
}

void Agent::update(const pb::Manifest &manifest) const {
    const std::string &name = manifest.name();
    const auto &publications = manifest.publications();
    std::vector<std::string> keys;
    std::ranges::transform(publications, std::back_inserter(keys), &pb::Publication::key);
    volumes_.change_export(name, [&] {
        // First, since this is what fences a node.
        control_.set_allowed_keys(name, keys);
        // A mirror writes to its legs even if its users only read.
        if (!keys.empty() && manifest.settings().copies() == 1) {
            const bool only_read =
                std::ranges::all_of(publications, &pb::Publication::is_read_only);
            control_.set_export(name, {{"access", only_read ? "ro" : "rw"}});
            control_.set_export_shared(name,
                                       publications[0].mode() == Access::MULTI_NODE_MULTI_WRITER);
        }
    });
}

void Agent::grow(const pb::PutRequest &request) const {
    const std::string &name = request.manifest().name();
    if (Reader(control_.system().root).export_named(name).size_bytes < request.size_bytes()) {
        volumes_.grow(name, request.size_bytes());
        control_.rescan_export(name);
    }
}

Status Agent::Put(Call *call, const pb::PutRequest *request, pb::Done *) {
    const pb::Manifest &manifest = request->manifest();
    const std::string &name = manifest.name();
    return answer_change(pb::PutRequest::Action_Name(request->action()), name, [&] {
        const auto change = begin_change(*call);
        const bool has_volume = has_own(name);
        const auto known = manifests_.find(name);
        if (manifest.version() != document_version ||
            !pb::PutRequest::Action_IsValid(request->action())) {
            throw Refusal(Code::FAILED_PRECONDITION,
                          "the controller is of a later release. Upgrade this agent.");
        }
        if (known != manifests_.end() && known->second.revision() > manifest.revision()) {
            throw Refusal(Code::ABORTED, "a later change has come first");
        }
        if (request->action() >= pb::PutRequest::UPDATE && !has_volume) {
            throw no_such(name);
        }
        if (request->action() == pb::PutRequest::GROW) {
            grow(*request);
            return;
        }
        // A volume never lacks its manifest, and a manifest never claims what has not been done.
        if (request->action() == pb::PutRequest::UPDATE) {
            update(manifest);
        }
        if (known == manifests_.end() || !are_equal(known->second, manifest)) {
            files_.write(name, manifest);
            const std::scoped_lock lock(mutex_);
            manifests_[name] = manifest;
        }
        if (request->action() == pb::PutRequest::MAKE) {
            make(*request);
        }
    });
}

Status Agent::Remove(Call *call, const pb::RemoveRequest *request, pb::Done *) {
    const std::string &name = request->name();
    return answer_change("REMOVE", name, [&] {
        const auto change = begin_change(*call);
        if (has_own(name)) {
            volumes_.remove(name, Force::yes);
        }
        files_.erase(name);
        const std::scoped_lock lock(mutex_);
        manifests_.erase(name);
    });
}

} // namespace ibtrs::csi
