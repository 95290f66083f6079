// SPDX-License-Identifier: GPL-2.0
#pragma once

#include "ibtrs/address.h"
#include "ibtrs/attributes.h"
#include "ibtrs/control.h"

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ibtrsctl {

/// What the shell offers for a value, besides its choices.
enum class Offer { nothing, sessions, paths, exports, devices, hosts, files };

/// An option, named like "--force", or a positional argument, named like "SESSION".
struct Parameter {
    std::string name;
    std::string value; ///< an option's placeholder; none for a flag
    std::string help;
    Offer offer = Offer::nothing;
    std::vector<std::string> choices{};
    bool required = false;
    bool repeats = false;

    bool is_option() const { return name.starts_with('-'); }
    bool is_flag() const { return is_option() && value.empty(); }
    std::string synopsis() const; ///< "[--path PATH]..."
};

Parameter flag(std::string name, std::string help);
Parameter option(std::string name, std::string value, std::string help, Offer offer = {});
Parameter positional(std::string name, std::string help, Offer offer = {});
Parameter required(Parameter parameter);
Parameter repeated(Parameter parameter);

/// The option that sets an attribute: --heartbeat-ms for heartbeat_ms.
Parameter option_for(const ibtrs::Attribute &attribute);
/// `first`, then an option for each setting of a place.
std::vector<Parameter> with_settings(Parameter first, ibtrs::Place place);

using Seconds = std::chrono::duration<double>;

/// What a command line gave, by the name of the parameter. A wrong value throws Error.
class Arguments {
public:
    void set(const std::string &name, const std::vector<std::string> &values);

    bool has(const std::string &name) const { return values_.contains(name); }
    std::vector<std::string> all(const std::string &name) const;
    std::optional<std::string> find(const std::string &name) const;
    const std::string &at(const std::string &name) const { return values_.at(name).back(); }

    std::optional<std::int64_t> number(const std::string &name, ibtrs::Range range) const;
    std::optional<std::int64_t> bytes(const std::string &name) const;
    std::optional<Seconds> seconds(const std::string &name, double least) const;
    std::vector<ibtrs::PathSpec> paths(const ibtrs::Resolver &resolve) const;
    ibtrs::Force force() const { return has("--force") ? ibtrs::Force::yes : ibtrs::Force::no; }

    /// The values of options made by option_for(), checked against the table.
    std::optional<std::string> value_of(ibtrs::Place place, std::string_view file) const;
    std::optional<std::int64_t> number_of(ibtrs::Place place, std::string_view file) const;
    ibtrs::Settings optional_settings(ibtrs::Place place) const;
    /// Throws unless there is at least one.
    ibtrs::Settings settings(ibtrs::Place place) const;

private:
    std::map<std::string, std::vector<std::string>> values_;
};

} // namespace ibtrsctl
