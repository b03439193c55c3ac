#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilewright::language {

// "did you mean `x`? " where one of `known` is a slip of the fingers away from `name`, and else nothing.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& known);

// The same, followed by a list of all of `known`.
std::string choose_from(std::string_view name, const std::vector<std::string>& known);

}  // namespace tilewright::language
