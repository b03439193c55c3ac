#include "compiler/language/suggest.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace tilewright::language {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t distance = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(row[j], distance);
    }
  }
  return row.back();
}

}  // namespace

std::string did_you_mean(std::string_view name, const std::vector<std::string>& known) {
  std::string suggestion;
  size_t too_far = (name.size() + 1) / 3 + 1;
  for (const std::string& candidate : known) {
    const size_t distance = edit_distance(name, candidate);
    if (distance >= too_far) continue;
    too_far = distance;
    suggestion = fmt::format("did you mean `{}`? ", candidate);
  }
  return suggestion;
}

std::string choose_from(std::string_view name, const std::vector<std::string>& known) {
  return fmt::format("{}choose one of {}", did_you_mean(name, known), fmt::join(known, ", "));
}

std::string stand_in_for_type(std::string_view name) {
  if (name == "u64") return "`i64` holds the values below 2^63";
  const bool is_narrow = name.starts_with("f8") || name.starts_with("f4") || name == "fp8" || name == "fp4";
  if (is_narrow) return "the narrow floats are `f8e4m3`, `f8e5m2` and `f4e2m1`";
  return "";
}

std::string choose_type_from(std::string_view name, const std::vector<std::string>& known) {
  const std::string stand_in = stand_in_for_type(name);
  return stand_in.empty() ? choose_from(name, known) : stand_in;
}

}  // namespace tilewright::language
