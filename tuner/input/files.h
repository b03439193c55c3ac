// Opening and writing the user's files, with messages that name them.
#pragma once

#include <fstream>
#include <initializer_list>
#include <string>
#include <string_view>

namespace tilewright::tuner {

std::ifstream open_input(const std::string& path);

// A regular file is replaced whole or not at all.
void write_file(const std::string& path, std::initializer_list<std::string_view> pieces);

// To standard output where `path` is empty.
void write_file_or_print(const std::string& path, std::string_view bytes);

// Refuses an output that is the same file as an input, which writing would destroy.
void refuse_overwriting(const std::string& output, const std::string& input);

}  // namespace tilewright::tuner
