#include "compiler/language/builtins.h"

#include <algorithm>

namespace tilewright::language {
namespace {

struct Builtin {
  std::string_view name;
  std::string_view text;
};

constexpr Builtin kBuiltins[] = {
#include "builtins.inc"
};

constexpr std::string_view kReservedNames[] = {"codebook_argmax_embed",
                                               "delay_line",
                                               "int4_matmul",
                                               "int4_matmul_nk",
                                               "layer_norm",
                                               "matmul",
                                               "matmul_nk",
                                               "quant_matmul",
                                               "quant_matmul_nk",
                                               "rms_norm",
                                               "segment_sum",
                                               "silu_and_mul",
                                               "silu_and_mul_masked",
                                               "softmax"};

}  // namespace

std::vector<std::string> builtin_names() {
  std::vector<std::string> names;
  for (const Builtin& builtin : kBuiltins) names.emplace_back(builtin.name);
  return names;
}

std::optional<Source> builtin_source(std::string_view name) {
  const auto* found = std::ranges::find(kBuiltins, name, &Builtin::name);
  if (found == std::end(kBuiltins)) return std::nullopt;
  return Source{std::string(name) + ".tw", std::string(found->text)};
}

bool is_reserved_name(std::string_view name) { return std::ranges::count(kReservedNames, name) > 0; }

}  // namespace tilewright::language
