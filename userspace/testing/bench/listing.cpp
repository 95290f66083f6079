// SPDX-License-Identifier: GPL-2.0
// Times the listing commands on fake trees of 1,000 and 10,000 sessions with 4 paths each.
// Fails unless the first takes under a second, and the second grows about in proportion.
#include "fake/tree.h"
#include "ibtrsctl/cli.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <iostream>
#include <sstream>

namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr int few = 1000;
constexpr int many = 10 * few;
constexpr int paths_each = 4;
constexpr double limit_s = 1;
constexpr double most_growth = 20; // ten is linear, and a hundred quadratic

/// Copies one session with hard links, which take no page of memory each.
void grow(const ibtrs::fake::Tree &tree, int from, int to) {
    const fs::path sessions = tree.root() + "/kernel/ibtrs_client";
    std::vector<std::pair<fs::path, bool>> entries;
    for (const auto &entry : fs::recursive_directory_iterator(sessions / "session0")) {
        entries.emplace_back(entry.path().lexically_relative(sessions / "session0"),
                             entry.is_directory());
    }
    for (int number = from; number < to; ++number) {
        const fs::path copy = sessions / fmt::format("session{}", number);
        fs::create_directory(copy);
        for (const auto &[name, is_folder] : entries) {
            if (is_folder) {
                fs::create_directory(copy / name);
            } else {
                fs::create_hard_link(sessions / "session0" / name, copy / name);
            }
        }
    }
}

struct Timing {
    double processor_s;
    double wall_s;
};

Timing time_once(const Words &words, int sessions) {
    std::ostringstream out;
    const auto wall_start = std::chrono::steady_clock::now();
    const std::clock_t start = std::clock();
    const int status = ibtrsctl::run(words, {out, std::cerr});
    const Timing timing{
        static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC,
        std::chrono::duration<double>(std::chrono::steady_clock::now() - wall_start).count()};
    if (status != 0 ||
        out.view().find(fmt::format("session{}", sessions - 1)) == std::string::npos) {
        throw std::runtime_error(words[0] + " did not list every session");
    }
    return timing;
}

Timing time_median(Words words, const ibtrs::fake::Tree &tree, int sessions, int runs) {
    words.insert(words.end(), {"--sysfs-root", tree.root()});
    std::vector<Timing> timings(static_cast<std::size_t>(runs));
    std::ranges::generate(timings, [&] { return time_once(words, sessions); });
    std::ranges::sort(timings, {}, &Timing::processor_s);
    return timings[timings.size() / 2];
}

} // namespace

int main() try {
    const std::vector<Words> lines{{"status"}, {"path", "list"}, {"session", "list", "--json"}};
    const ibtrs::fake::Tree tree;
    tree.add_session("session0");
    for (int path = 1; path <= paths_each; ++path) {
        tree.remove(tree.add_path("session0", fmt::format("192.0.2.{}", path)) + "/stats");
    }
    grow(tree, 1, few);
    std::vector<Timing> small(lines.size());
    std::ranges::transform(lines, small.begin(),
                           [&](const Words &words) { return time_median(words, tree, few, 3); });
    grow(tree, few, many);

    bool passed = true;
    fmt::print("{:22}{:>16} sessions{:>16} sessions{:>8}\n", "CPU (wall) seconds", few, many,
               "growth");
    for (std::size_t index = 0; index < lines.size(); ++index) {
        const Timing large = time_median(lines[index], tree, many, 1);
        // The processor's time decides, so that a busy machine does not.
        const double growth = large.processor_s / small[index].processor_s;
        const bool good = small[index].processor_s < limit_s && growth < most_growth;
        fmt::print("{:22}{:18.2f} ({:.2f}){:18.2f} ({:.2f}){:8.1f}{}\n",
                   fmt::to_string(fmt::join(lines[index], " ")), small[index].processor_s,
                   small[index].wall_s, large.processor_s, large.wall_s, growth,
                   good ? "" : "  too slow");
        passed = passed && good;
    }
    return passed ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "ibtrs-listing-bench: %s\n", error.what());
    return 2;
}
