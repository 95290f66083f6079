// SPDX-License-Identifier: GPL-2.0
// ibtrs-fuzz --target=NAME [libFuzzer's options] [corpus]
#include "check.h"

namespace {

fuzz::Check *chosen = nullptr;

} // namespace

extern "C" int LLVMFuzzerInitialize(int *count, char ***arguments) {
    constexpr std::string_view option = "--target=";
    const std::string_view first = *count > 1 ? (*arguments)[1] : "";
    chosen = fuzz::find_check(first.starts_with(option) ? first.substr(option.size()) : "");
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
    chosen(fuzz::bytes_at(data, size), {});
    return 0;
}
