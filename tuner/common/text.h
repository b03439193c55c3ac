// Small pieces of text, as people type and read them. Mistakes are UserErrors.
#pragma once

#include <charconv>
#include <optional>
#include <set>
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

// Nothing unless all of `text` is one number that the type can hold.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// Splits `NAME=VALUE` at its first `=`. `option` and `example` go into the message.
Assignment parse_assignment(std::string_view text, std::string_view option, std::string_view example);

// `90`, `90s`, `1.5m`, `8h` or `250ms`, in seconds.
double parse_duration(std::string_view text, std::string_view option);

// `4-9,12`.
std::string runs_text(const std::set<int>& numbers);

// `1.5 GB`, `320 kB`.
std::string byte_count_text(double bytes);

}  // namespace tilewright::tuner
