// SPDX-License-Identifier: GPL-2.0
// ibtrs-decode TARGET HEX [TARGET HEX...] prints what the kernel's decoders make of the bytes.
#include <charconv>
#include <vector>

#include "check.h"

int main(int count, char **arguments) {
    for (int index = 1; index + 1 < count; index += 2) {
        const std::string_view hex = arguments[index + 1];
        std::vector<unsigned char> bytes(hex.size() / 2);
        for (std::size_t at = 0; at < bytes.size(); ++at) {
            const char *digits = hex.data() + 2 * at;
            if (std::from_chars(digits, digits + 2, bytes[at], 16).ptr != digits + 2) {
                std::fprintf(stderr, "not hexadecimal: %s\n", arguments[index + 1]);
                return 2;
            }
        }
        std::printf("%s %s\n", arguments[index], arguments[index + 1]);
        const auto input = fuzz::bytes_at(bytes.data(), bytes.size());
        if (!fuzz::find_check(arguments[index])(input, {stdout})) {
            std::puts("\trefused");
        }
    }
    return 0;
}
