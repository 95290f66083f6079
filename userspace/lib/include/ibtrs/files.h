// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ibtrs {

/// Reads no more than `most` bytes, so that an endless file ends too. "-" is standard input.
std::string read_file(const std::string &path, std::size_t most);

/// Whatever fails, even the power, the file holds all of its old content or all of the new.
/// It keeps its mode, and a symbolic link to it stays one.
void replace_file(const std::string &path, std::string_view content);

/// Makes a file that only its owner may use, and its folders, unless it exists. It outlasts a
/// crash. Returns whether the file is there.
bool make_file(const std::string &path);

/// Makes a folder and those above it, unless they exist. These two also outlast a crash.
void make_folder(const std::string &path);
/// A file that is not there is no error.
void delete_file(const std::string &path);

} // namespace ibtrs
