// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "fleet.h"

// What a storage class asks for, and which servers can give that.

namespace ibtrs::csi {

struct StorageClass {
    Servers servers{};  ///< empty for all
    std::string pool{}; ///< empty for any
    pb::Settings settings{};

    /// Throws Refusal for a parameter that it does not know or cannot use.
    static StorageClass parse(const Parameters &parameters);

    bool admits(const std::string &server, const pb::View &view) const;
    /// The members for a new volume. `first` must be one, since it has the data. Throws Refusal.
    std::vector<pb::Member> place(const Survey &survey, const std::string &first) const;
    /// How much its volumes could still hold.
    std::int64_t capacity(const Survey &survey) const;
};

/// With only the paths that the settings choose.
pb::Contact contact_for(const pb::Settings &settings, pb::Contact contact);
/// Throws Refusal for any but those that Kubernetes adds.
void refuse_parameters(const Parameters &parameters);

} // namespace ibtrs::csi
