#include "tuner/job/shard.h"

#include <fmt/format.h>

#include "compiler/error.h"
#include "tuner/common/text.h"

namespace tilewright::tuner {

Shard Shard::parse(const std::string& text) {
  if (text.empty()) return {};
  if (const std::vector<std::string_view> parts = split(text, '/'); parts.size() == 2) {
    const auto index = number_in<unsigned>(parts[0]);
    const auto count = number_in<unsigned>(parts[1]);
    if (index && count && *index < *count) return {*index, *count};
  }
  throw UserError(fmt::format("--shard: '{}' is not I/N with I from 0 to N - 1; write it as in 2/8", text));
}

}  // namespace tilewright::tuner
