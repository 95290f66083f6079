// SPDX-License-Identifier: GPL-2.0
#include "strict_json.h"

#include "ibtrs/config.h"
#include "ibtrs/text.h"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <memory>
#include <set>

namespace ibtrs {
namespace {

constexpr std::size_t most_keys = 64;

std::string from_utf16(std::string bytes) {
    const std::unique_ptr<void, decltype(&iconv_close)> converter(iconv_open("UTF-8", "UTF-16"),
                                                                  iconv_close);
    std::string text(2 * bytes.size(), '\0');
    char *from = bytes.data();
    char *to = text.data();
    std::size_t left = bytes.size();
    std::size_t room = text.size();
    // Half of a surrogate pair is no reason to refuse a comment. The parser refuses it elsewhere.
    while (iconv(converter.get(), &from, &left, &to, &room) != 0 && left > 1) {
        from += 2, left -= 2, *to++ = '\xff', --room;
    }
    return {text.data(), to};
}

std::string as_utf8(std::string_view bytes) {
    return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")
               ? from_utf16(std::string(bytes))
               : std::string(bytes.substr(bytes.starts_with("\xef\xbb\xbf") ? 3 : 0));
}

class JsonTidier {
public:
    JsonTidier(std::string text, std::string origin)
        : text_(std::move(text)), origin_(std::move(origin)) {}

    bool saw_comment = false;

    std::string tidy() {
        for (std::size_t at = 0; at < text_.size(); ++at) {
            if (text_[at] == '\r' && text_[at + 1] != '\n') {
                text_[at] = '\n';
            }
        }
        while (at_ < text_.size()) {
            const std::string_view rest = std::string_view(text_).substr(at_);
            if (rest.starts_with("//") || rest.starts_with('#')) {
                blank_until(std::min(text_.find('\n', at_), text_.size()));
            } else if (rest.starts_with("/*")) {
                blank_block_comment();
            } else if (blanks.find(rest[0]) != std::string_view::npos) {
                ++at_;
            } else {
                take_token();
            }
        }
        return text_;
    }

private:
    [[noreturn]] void refuse(const std::string &cause, const std::string &next_step) const {
        const auto line = 1 + std::ranges::count(std::string_view(text_).substr(0, at_), '\n');
        throw Error(Failure::bad_config, fmt::format("{}: line {}", origin_, line), cause,
                    next_step);
    }

    void blank_until(std::size_t end) {
        saw_comment = true;
        for (; at_ < end; ++at_) {
            text_[at_] = text_[at_] == '\n' ? '\n' : ' ';
        }
    }

    void blank_block_comment() {
        const auto end = text_.find("*/", at_ + 2);
        if (end == std::string::npos) {
            refuse("opens a comment that never ends", "Close it with */.");
        }
        blank_until(end + 2);
    }

    void take_token() {
        const std::size_t start = at_;
        switch (text_[at_]) {
        case '"':
            skip_string();
            break;
        case ':':
            note_key();
            break;
        case '{':
        case '[':
            if (keys_.size() == max_config_depth) {
                refuse(fmt::format("nests deeper than {} levels", max_config_depth),
                       "Check the brackets.");
            }
            keys_.emplace_back();
            break;
        case '}':
        case ']':
            close_bracket();
            break;
        case '\0':
            // The parser would take it for the end, and pass over whatever follows.
            refuse("holds a NUL byte", "Save the file as UTF-8.");
        default:
            text_[at_] = lower_case({&text_[at_], 1})[0];
        }
        previous_ = start;
        previous_end_ = ++at_;
    }

    void skip_string() {
        for (++at_; at_ < text_.size() && text_[at_] != '"' && text_[at_] != '\n'; ++at_) {
            at_ += text_[at_] == '\\' ? 1U : 0U;
        }
        if (at_ >= text_.size() || text_[at_] != '"') {
            refuse("opens a string that never ends", "Close it with a quote.");
        }
    }

    void note_key() {
        if (keys_.empty() || text_[previous_] != '"') {
            return;
        }
        const std::string key = text_.substr(previous_ + 1, previous_end_ - previous_ - 2);
        if (key.find('\\') != std::string::npos) {
            refuse("has an escape in the key " + in_quotes(key), "Write the key in plain letters.");
        }
        if (!keys_.back().insert(key).second) {
            refuse("repeats the key " + in_quotes(key), "Keep one of the two.");
        }
        if (keys_.back().size() > most_keys) {
            refuse(fmt::format("gives an object more than {} keys", most_keys),
                   "Check the brackets.");
        }
    }

    void close_bracket() {
        if (text_[previous_] == ',') {
            text_[previous_] = ' ';
        }
        if (!keys_.empty()) {
            keys_.pop_back();
        }
    }

    std::string text_;
    std::string origin_;
    std::size_t at_ = 0;
    std::size_t previous_ = 0; ///< where the last token starts
    std::size_t previous_end_ = 0;
    std::vector<std::set<std::string>> keys_; ///< of each open bracket
};

} // namespace

std::string strict_json(std::string_view bytes, const std::string &origin) {
    if (bytes.size() > max_config_bytes) {
        throw Error(Failure::bad_config, origin,
                    fmt::format("is larger than {} MiB", max_config_bytes >> 20),
                    "Check that it is the right file.");
    }
    return JsonTidier(as_utf8(bytes), origin).tidy();
}

bool has_comments(std::string_view bytes) {
    JsonTidier tidier(as_utf8(bytes), "");
    tidier.tidy();
    return tidier.saw_comment;
}

} // namespace ibtrs
