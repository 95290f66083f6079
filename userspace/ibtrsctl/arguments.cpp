// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/arguments.h"

#include "ibtrs/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {

using namespace ibtrs;

namespace {

std::string option_name(const Attribute &attribute) {
    std::string name = fmt::format("--{}", attribute.file);
    std::ranges::replace(name, '_', '-');
    return name;
}

} // namespace

std::string Parameter::synopsis() const {
    const std::string words = value.empty() ? name : name + " " + value;
    return (required ? words : "[" + words + "]") + (repeats ? "..." : "");
}

Parameter flag(std::string name, std::string help) {
    return {std::move(name), "", std::move(help)};
}

Parameter option(std::string name, std::string value, std::string help, Offer offer) {
    return {std::move(name), std::move(value), std::move(help), offer};
}

Parameter positional(std::string name, std::string help, Offer offer) {
    return {std::move(name), "", std::move(help), offer};
}

Parameter required(Parameter parameter) {
    parameter.required = true;
    return parameter;
}

Parameter repeated(Parameter parameter) {
    parameter.repeats = true;
    return parameter;
}

Parameter option_for(const Attribute &attribute) {
    std::string help = fmt::format("{} Takes {}", attribute.meaning(), accepted_values(attribute));
    help += attribute.initial.empty() ? "." : fmt::format("; at first {}.", attribute.initial);
    Parameter parameter = option(option_name(attribute),
                                 attribute.type == Type::integer ? "N"
                                 : attribute.type == Type::bytes ? "SIZE"
                                 : attribute.type == Type::key   ? "KEY"
                                                                 : "WORD",
                                 help);
    for (const Choice &choice : attribute.choices) {
        parameter.choices.emplace_back(choice.name);
    }
    return parameter;
}

std::vector<Parameter> with_settings(Parameter first, Place place) {
    std::vector<Parameter> parameters{std::move(first)};
    for (const Attribute *setting : settings_of(place)) {
        parameters.push_back(option_for(*setting));
    }
    return parameters;
}

void Arguments::set(const std::string &name, const std::vector<std::string> &values) {
    values_[name] = values;
}

std::vector<std::string> Arguments::all(const std::string &name) const {
    return has(name) ? values_.at(name) : std::vector<std::string>{};
}

std::optional<std::string> Arguments::find(const std::string &name) const {
    return has(name) ? std::optional(at(name)) : std::nullopt;
}

std::optional<std::int64_t> Arguments::number(const std::string &name, Range range) const {
    if (!has(name)) {
        return std::nullopt;
    }
    const Attribute whole_number{{}, {}, {}, Type::integer, {}, range};
    return std::stoll(checked_value(whole_number, at(name), name));
}

std::optional<std::int64_t> Arguments::bytes(const std::string &name) const {
    const auto text = find(name);
    const auto size = text ? parse_bytes(trim(*text)) : std::nullopt;
    if (text && !size) {
        throw Error(Failure::invalid, name, "cannot be " + in_quotes(*text),
                    "Give a size with its unit, like 512M, 20G or 1.5T, of up to 8P.");
    }
    return size;
}

std::optional<Seconds> Arguments::seconds(const std::string &name, double least) const {
    constexpr double most = 1e6;
    if (!has(name)) {
        return std::nullopt;
    }
    const auto seconds = parse_number<double>(trim(at(name)));
    if (!seconds || !(*seconds >= least && *seconds <= most)) {
        throw Error(Failure::invalid, name, "cannot be " + in_quotes(at(name)),
                    fmt::format("Give a number of seconds from {} to {}.", least, most));
    }
    return Seconds(*seconds);
}

std::vector<PathSpec> Arguments::paths(const Resolver &resolve) const {
    std::vector<PathSpec> specs;
    for (const std::string &text : all("--path")) {
        const PathSpec spec = parse_path(text, resolve);
        if (std::ranges::find(specs, spec) != specs.end()) {
            throw Error(Failure::invalid, "path " + spec.text(), "is given twice",
                        "Keep one of the two.");
        }
        specs.push_back(spec);
    }
    return specs;
}

std::optional<std::string> Arguments::value_of(Place place, std::string_view file) const {
    const Attribute &row = attribute(place, file);
    const std::string name = option_name(row);
    return has(name) ? std::optional(checked_value(row, at(name), name)) : std::nullopt;
}

std::optional<std::int64_t> Arguments::number_of(Place place, std::string_view file) const {
    const Attribute &row = attribute(place, file);
    return number(option_name(row), row.range);
}

Settings Arguments::optional_settings(Place place) const {
    Settings given;
    for (const Attribute *setting : settings_of(place)) {
        if (const auto value = value_of(place, setting->file)) {
            given[std::string(setting->file)] = *value;
        }
    }
    return given;
}

Settings Arguments::settings(Place place) const {
    Settings given = optional_settings(place);
    if (given.empty()) {
        std::vector<std::string> names;
        for (const Attribute *setting : settings_of(place)) {
            names.push_back(option_name(*setting));
        }
        throw Error(Failure::invalid, "the command", "has nothing to set",
                    fmt::format("Give any of {}.", fmt::join(names, ", ")));
    }
    return given;
}

} // namespace ibtrsctl
