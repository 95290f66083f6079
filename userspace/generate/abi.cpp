// SPDX-License-Identifier: GPL-2.0
#include "generate.h"
#include "ibtrs/attributes.h"
#include "ibtrs/text.h"
#include "ibtrsctl/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

using namespace ibtrs;

std::string abi_paragraph(std::string_view text) {
    constexpr std::size_t columns_after_two_tabs = 64;
    const std::string lines = wrapped(text, columns_after_two_tabs);
    return fmt::format("\t\t{}\n", fmt::join(split(lines, "\n"), "\n\t\t"));
}

std::string value_in_words(const Attribute &row) {
    switch (row.type) {
    case Type::text:
    case Type::user_list:
    case Type::counters:
    case Type::link:
        return "";
    case Type::action:
        return "Reads as a usage line.";
    case Type::statistics:
        return "Writing 1 resets it. Fields and lines may be added at the end.";
    default:
        return fmt::format("Value: {}{}{}.", accepted_values(row),
                           row.initial.empty() ? "" : "; by default ", row.initial);
    }
}

std::string abi_entry(const PlaceInfo &place, const Attribute &row) {
    const char *access = row.type == Type::link             ? "link"
                         : row.access == Access::read_only  ? "RO"
                         : row.access == Access::root_reads ? "RO, by root alone"
                         : row.access == Access::write_only ? "WO"
                                                            : "RW";
    std::string entry =
        fmt::format("\nWhat:\t\t/sys/{}/{}\nDescription:\n{}", place.folder, row.file,
                    abi_paragraph(fmt::format("({}) {}", access, row.description)));
    if (const std::string value = value_in_words(row); !value.empty()) {
        entry += "\n" + abi_paragraph(value);
    }
    return row.since.empty() ? entry
                             : entry + "\n" + abi_paragraph(fmt::format("Since {}.", row.since));
}

} // namespace

std::map<std::string, std::string> abi_documents() {
    std::map<std::string, std::string> documents;
    for (const PlaceInfo &place : places()) {
        std::string name = fmt::format("sysfs-{}", place.module);
        std::ranges::replace(name, '_', '-');
        std::string &document = documents[name];
        if (document.empty()) {
            document = fmt::format(
                "The sysfs files of {}.\n{}\n\n{}\n", place.module, generated_notice,
                wrapped("A write may have blanks around it, and may end in a newline or CRLF. A "
                        "refused write changes nothing, and logs one line that names the cause.",
                        80));
        }
        for (const Attribute &row : attributes()) {
            if (row.place == place.place) {
                document += abi_entry(place, row);
            }
        }
    }
    return documents;
}

} // namespace ibtrsctl
