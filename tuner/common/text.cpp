#include "tuner/common/text.h"

#include <fmt/format.h>

#include <map>

#include "compiler/error.h"

namespace tilewright::tuner {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
    if (!trimmed(piece).empty()) pieces.push_back(trimmed(piece));
  }
  return pieces;
}

Assignment parse_assignment(std::string_view text, std::string_view option, std::string_view example) {
  const size_t equals = text.find('=');
  const std::string_view name = trimmed(text.substr(0, equals));
  const std::string_view value = equals == std::string_view::npos ? "" : trimmed(text.substr(equals + 1));
  if (name.empty() || value.empty()) {
    throw UserError(fmt::format("{}: '{:.60}' is not NAME=VALUE; write it as in {}", option, trimmed(text), example));
  }
  return {std::string(name), std::string(value)};
}

double parse_duration(std::string_view text, std::string_view option) {
  static const std::map<std::string_view, double> kUnits = {{"", 1},   {"ms", 1e-3}, {"s", 1},
                                                            {"m", 60}, {"min", 60},  {"h", 3600}};
  constexpr double kLongest = 365 * 24 * 3600;
  text = trimmed(text);
  double amount = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
  const auto unit = kUnits.find(trimmed(text.substr(end - text.data())));
  if (error != std::errc() || unit == kUnits.end() || !(amount >= 0 && amount * unit->second <= kLongest)) {
    throw UserError(
        fmt::format("{}: '{:.60}' is not a time of up to a year; write it as in 500ms, 60s, 5m or 8h", option, text));
  }
  return amount * unit->second;
}

std::string runs_text(const std::set<int>& numbers) {
  std::string text;
  for (int number : numbers) {
    if (!numbers.contains(number - 1)) {
      text += fmt::format("{}{}", text.empty() ? "" : ",", number);
    } else if (!numbers.contains(number + 1)) {
      text += fmt::format("-{}", number);
    }
  }
  return text;
}

std::string byte_count_text(double bytes) {
  for (const char* unit : {"B", "kB", "MB", "GB", "TB"}) {
    if (bytes < 999.5) return fmt::format("{:.3g} {}", bytes, unit);
    bytes /= 1000;
  }
  return fmt::format("{:.3g} PB", bytes);
}

}  // namespace tilewright::tuner
