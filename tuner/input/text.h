// Small parsers for what users type. They throw UserError.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilewright::tuner {

struct Assignment {
  std::string name;
  std::string value;
};

std::string_view trimmed(std::string_view text);

// The pieces between separators, trimmed. Empty ones are left out.
std::vector<std::string_view> split(std::string_view text, char separator);

// Splits `NAME=VALUE` at its first `=`. `option` and `example` go into the message.
Assignment parse_assignment(std::string_view text, std::string_view option, std::string_view example);

// `90`, `90s`, `1.5m`, `8h` or `250ms`, in seconds.
double parse_duration(std::string_view text, std::string_view option);

// `1.5 GB`, `320 kB`.
std::string byte_count_text(double bytes);

}  // namespace tilewright::tuner
