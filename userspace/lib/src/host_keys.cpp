// SPDX-License-Identifier: GPL-2.0
#include "ibtrs/descriptor.h"
#include "ibtrs/error.h"
#include "ibtrs/files.h"
#include "ibtrs/keys.h"
#include "ibtrs/sysfs.h"
#include "ibtrs/text.h"
#include "layout.h"
#include "refusals.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sodium.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

namespace ibtrs {
namespace {

constexpr std::string_view key_mark = "ibtrs-private-key";
constexpr std::string_view key_version = "1";
constexpr std::size_t key_bytes = crypto_scalarmult_SCALARBYTES;
constexpr int key_encoding = sodium_base64_VARIANT_ORIGINAL;

/// Bytes that are never copied, and are wiped at the end.
template <typename Byte, std::size_t size> struct Secret : std::array<Byte, size> {
    Secret() : std::array<Byte, size>{} {}
    Secret(const Secret &) = delete;
    Secret(Secret &&) = delete;
    Secret &operator=(const Secret &) = delete;
    Secret &operator=(Secret &&) = delete;
    ~Secret() { sodium_memzero(this->data(), size); }
};

using KeyText = Secret<char, 256>;

std::string key_file(const System &system, WhichKey which) {
    return system.key_folder + (which == WhichKey::current ? "/host.key" : "/next.key");
}

void decode_key(const std::string &path, std::string_view text, unsigned char *key) {
    const auto words = split(text);
    // A byte order mark may come first.
    const bool marked = words.size() == 3 && words[0].ends_with(key_mark);
    if (marked && words[1] != key_version) {
        throw Error(Failure::unsupported, path, "is a key of a later release",
                    "Install that release of ibtrsctl again.");
    }
    std::size_t size = 0;
    if (!marked ||
        sodium_base642bin(key, key_bytes, words[2].data(), words[2].size(), nullptr, &size, nullptr,
                          key_encoding) != 0 ||
        size != key_bytes) {
        throw Error(Failure::bad_config, path, "holds no private key",
                    "Restore it from a backup. Or remove it, and give this host's new key to its "
                    "peers: ibtrsctl key show");
    }
}

/// Returns false if there is no such file.
bool read_key(const System &system, WhichKey which, unsigned char *key) {
    const std::string path = key_file(system, which);
    const Descriptor file(
        system.key_folder.empty() ? -1 : ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (system.key_folder.empty() || (!file && errno == ENOENT)) {
        return false;
    }
    struct stat status {};
    KeyText text;
    const ssize_t length = file && ::fstat(file.get(), &status) == 0
                               ? ::read(file.get(), text.data(), text.size())
                               : -1;
    if (length < 0) {
        throw system_error(path, "read", errno);
    }
    if (status.st_uid != ::geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
        throw Error(Failure::refused, path, "is open to other users",
                    fmt::format("Close it: chown root {0}; chmod 600 {0}. If somebody may have "
                                "read it, rotate it: ibtrsctl key next",
                                path));
    }
    decode_key(path, {text.data(), static_cast<std::size_t>(length)}, key);
    return true;
}

std::optional<std::string> public_half(const System &system, WhichKey which) {
    Secret<unsigned char, key_bytes> key;
    std::array<unsigned char, crypto_scalarmult_BYTES> point{};
    if (!read_key(system, which, key.data()) ||
        crypto_scalarmult_base(point.data(), key.data()) != 0) {
        return std::nullopt;
    }
    return fmt::format("{:02x}", fmt::join(point, ""));
}

void start_sodium() {
    if (sodium_init() < 0) {
        throw Error(Failure::failed, "libsodium", "cannot be started", "Reinstall it.");
    }
}

std::size_t encode_new_key(KeyText &text) {
    Secret<unsigned char, key_bytes> key;
    randombytes_buf(key.data(), key.size());
    char *digits = fmt::format_to(text.data(), "{} {} ", key_mark, key_version);
    constexpr std::size_t length = sodium_base64_ENCODED_LEN(key_bytes, key_encoding);
    sodium_bin2base64(digits, length, key.data(), key.size(), key_encoding);
    digits[length - 1] = '\n';
    return static_cast<std::size_t>(digits - text.data()) + length;
}

/// As a client, the host then presents `first`.
void load_in_order(const System &system, WhichKey first) {
    const auto core = Folder::open(system.root + layout::core());
    if (!core || !core->read("public_keys")) {
        return;
    }
    Secret<unsigned char, 2 * key_bytes> keys;
    std::size_t size = 0;
    for (const WhichKey which :
         {first, first == WhichKey::current ? WhichKey::next : WhichKey::current}) {
        size += read_key(system, which, keys.data() + size) ? key_bytes : 0;
    }
    if (const int error_number =
            size == 0 ? 0
                      : system.write(core->path() + "/private_keys",
                                     {reinterpret_cast<const char *>(keys.data()), size})) {
        throw explain_refusal("the host's key", "private_keys",
                              read_refusal(system.root, error_number));
    }
}

/// Another command must not put the old key back while the next is on trial.
Descriptor take_turn(const System &system) {
    Descriptor folder(::open(system.key_folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder && ::flock(folder.get(), LOCK_EX) != 0) {
        throw system_error(system.key_folder, "locked", errno);
    }
    return folder;
}

} // namespace

HostKeys read_host_keys(const System &system) {
    start_sodium();
    return {public_half(system, WhichKey::current), public_half(system, WhichKey::next)};
}

void make_host_key(const System &system, WhichKey which) {
    if (system.key_folder.empty()) {
        throw Error(Failure::invalid, "the host's key", "does not belong to " + system.root,
                    "Keys are used only when the sysfs root is /sys.");
    }
    start_sodium();
    if (public_half(system, which)) {
        return;
    }
    const std::string path = key_file(system, which);
    std::string draft = path + ".XXXXXX";
    std::error_code ignored;
    std::filesystem::create_directories(system.key_folder, ignored);
    const Descriptor file(::mkostemp(draft.data(), O_CLOEXEC));
    if (!file) {
        throw system_error(system.key_folder, "written", errno);
    }
    KeyText text;
    const std::size_t length = encode_new_key(text);
    // Of two that make the key at once, both use the first one's.
    const bool made = ::write(file.get(), text.data(), length) == static_cast<ssize_t>(length) &&
                      ::fsync(file.get()) == 0 &&
                      (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
    const int error_number = errno;
    ::unlink(draft.c_str());
    if (!made || !make_file(path)) {
        throw system_error(path, "written", made ? errno : error_number);
    }
}

void load_host_keys(const System &system) {
    const Descriptor turn = take_turn(system);
    load_in_order(system, WhichKey::current);
}

void promote_next_key(const System &system, const std::function<void()> &trial) {
    const Descriptor turn = take_turn(system);
    const std::string current = key_file(system, WhichKey::current);
    load_in_order(system, WhichKey::next);
    try {
        trial();
        if (::rename(key_file(system, WhichKey::next).c_str(), current.c_str()) != 0 ||
            !make_file(current)) {
            throw system_error(current, "replaced", errno);
        }
    } catch (...) {
        load_in_order(system, WhichKey::current);
        throw;
    }
    load_in_order(system, WhichKey::current);
}

} // namespace ibtrs
