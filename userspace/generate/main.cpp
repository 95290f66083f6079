// SPDX-License-Identifier: GPL-2.0
#include "generate.h"
#include "ibtrs/error.h"
#include "ibtrs/files.h"

#include <fmt/format.h>

#include <filesystem>
#include <vector>

namespace {

namespace fs = std::filesystem;
using Files = std::map<fs::path, std::string>;

constexpr std::string_view abi_folder = "Documentation/ABI/testing";
constexpr std::string_view own_folder = "userspace/generated";

Files generated_files(const fs::path &top) {
    using namespace ibtrsctl;
    const fs::path own = top / own_folder;
    Files files{{own / "ibtrsctl.8", manual_page()},
                {own / "ibtrsctl.bash", bash_completion()},
                {own / "ibtrsctl.zsh", zsh_completion()},
                {own / "output.schema.json", output_schema()},
                {own / "config.schema.json", config_schema()}};
    for (auto &[name, content] : abi_documents()) {
        files[top / abi_folder / name] = std::move(content);
    }
    return files;
}

/// Those that are missing or differ, and those in the same folders that nothing generates.
std::vector<fs::path> stale_files(const fs::path &top, const Files &files) {
    std::vector<fs::path> stale;
    for (const auto &[file, content] : files) {
        if (!fs::exists(file) || ibtrs::read_file(file, content.size() + 1) != content) {
            stale.push_back(file);
        }
    }
    for (const std::string_view folder : {abi_folder, own_folder}) {
        std::error_code missing;
        for (const auto &entry : fs::directory_iterator(top / folder, missing)) {
            if (!files.contains(entry.path())) {
                stale.push_back(entry.path());
            }
        }
    }
    return stale;
}

int update(const fs::path &top, bool only_check) {
    if (!fs::is_directory(top / "userspace")) {
        throw std::runtime_error(top.string() + " is not the top of the source tree");
    }
    const Files files = generated_files(top);
    const auto stale = stale_files(top, files);
    for (const fs::path &file : stale) {
        if (only_check) {
            fmt::print(stderr, "{} is stale: run `make generate`\n", file.string());
        } else if (files.contains(file)) {
            fs::create_directories(file.parent_path());
            ibtrs::replace_file(file, files.at(file));
        } else {
            fs::remove(file);
        }
    }
    return only_check && !stale.empty() ? 1 : 0;
}

} // namespace

int main(int argc, char **argv) try {
    const std::string_view action = argc > 1 ? argv[1] : "";
    if (argc == 2 && action == "table") {
        fmt::print("{}", ibtrsctl::attribute_table_json());
        return 0;
    }
    if (argc == 3 && (action == "write" || action == "check")) {
        return update(argv[2], action == "check");
    }
    fmt::print(stderr, "Usage: ibtrs-generate write|check SOURCE-TREE\n"
                       "       ibtrs-generate table\n");
    return 2;
} catch (const std::exception &error) {
    std::fprintf(stderr, "ibtrs-generate: %s\n", error.what());
    return 2;
}
