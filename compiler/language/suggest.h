#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilewright::language {

// "did you mean `x`? " where one of `known` is a slip of the fingers away from `name`, and else nothing.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& known);

// The same, followed by a list of all of `known`.
std::string choose_from(std::string_view name, const std::vector<std::string>& known);

// What to use in place of a type that other languages have. Empty for any other name.
std::string stand_in_for_type(std::string_view name);

// That, or else `choose_from`.
std::string choose_type_from(std::string_view name, const std::vector<std::string>& known);

}  // namespace tilewright::language
