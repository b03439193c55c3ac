// Signatures and plans as the text that the database stores.
//
// The text is a kind and a format number, then the fields in the order of their declaration, separated by spaces.
// A list starts with its length, a string is `5:hello`, and a formula is in prefix form: `+ size 0 * 2 size 1`.
#pragma once

#include <string>
#include <string_view>

#include "runtime/plan/plan.h"

namespace tilewright::plan {

inline constexpr int kTextFormat = 1;

std::string to_text(const Signature& signature);
std::string to_text(const Plan& plan);

// These throw runtime::Error for damaged text or a newer format. What they return has passed `validate`.
Signature parse_signature(std::string_view text);
Plan parse_plan(std::string_view text, const Signature& signature);

}  // namespace tilewright::plan
