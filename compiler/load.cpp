#include "compiler/load.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <sstream>
#include <utility>

#include "compiler/error.h"
#include "compiler/gradient/gradient.h"
#include "compiler/language/builtins.h"
#include "compiler/language/suggest.h"
#include "compiler/one_plan.h"

namespace tilewright {
namespace {

constexpr std::string_view kGradientSuffixes[] = {".grad", ".forward", ".backward"};

std::string without_gradient_suffix(const std::string& name) {
  for (const std::string_view suffix : kGradientSuffixes) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

bool names_file(const std::string& path) {
  std::error_code ignored;
  return path.ends_with(".tw") || std::filesystem::exists(path, ignored);
}

OperatorSource find_in_file(const std::string& path, const std::string& name) {
  language::Source source = language::self_contained(language::read_source(path));
  std::string chosen = language::choose_operator(source, name);
  return {std::move(source), std::move(chosen)};
}

OperatorSource find_forward_operator(const std::string& spec) {
  std::error_code ignored;
  const std::optional<language::Source> builtin = language::builtin_source(spec);
  if (builtin && (language::is_reserved_name(spec) || !std::filesystem::is_regular_file(spec, ignored)))
    return {language::self_contained(*builtin), spec};
  // A path may hold colons of its own.
  if (names_file(spec)) return find_in_file(spec, "");
  const size_t colon = spec.rfind(':');
  if (colon != std::string::npos && names_file(spec.substr(0, colon))) {
    return find_in_file(spec.substr(0, colon), spec.substr(colon + 1));
  }
  throw UserError(fmt::format("unknown operator '{}'; {}, or give FILE.tw or FILE.tw:NAME", spec,
                              language::choose_from(spec, builtin_names())));
}

TypeBindings::mapped_type parse_type_argument(const std::string& text) {
  if (const std::optional<ElementType> type = element_type_named(text)) return *type;
  if (text.find_first_of("-0123456789") != 0) {
    const std::vector<std::string> known(kElementTypeNames.begin(), kElementTypeNames.end());
    throw UserError(fmt::format("--type: unknown type '{}'; {}", text, language::choose_type_from(text, known)));
  }
  int64_t constant = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), constant);
  if (error != std::errc{} || *end != '\0') {
    throw UserError(fmt::format("--type: '{}' is no constant; write a decimal integer of 64 bits, like G=64", text));
  }
  return constant;
}

}  // namespace

OperatorSource find_operator(const std::string& spec) {
  const std::string forward = without_gradient_suffix(spec);
  OperatorSource found = find_forward_operator(forward);
  found.name += spec.substr(forward.size());
  return found;
}

OperatorSource forward_of(const OperatorSource& source) {
  return {source.source, without_gradient_suffix(source.name)};
}

ir::Operator load_operator(const OperatorSource& source, const TypeBindings& types) {
  ir::Operator op = language::check(source.source, without_gradient_suffix(source.name), types);
  if (source.name != without_gradient_suffix(source.name)) require_one_plan(op, "a gradient");
  if (source.name.ends_with(".forward")) return gradient::differentiate_with_reuse(op).forward;
  if (source.name.ends_with(".backward")) return gradient::differentiate_with_reuse(op).backward;
  return source.name.ends_with(".grad") ? gradient::differentiate(op) : op;
}

ir::Operator load_operator(const std::string& spec, const TypeBindings& types) {
  return load_operator(find_operator(spec), types);
}

TypeBindings parse_type_bindings(std::string_view text) {
  std::string compact(text);
  std::erase_if(compact, [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); });
  std::istringstream items(compact);
  TypeBindings bindings;
  for (std::string item; std::getline(items, item, ',');) {
    if (item.empty()) continue;
    const size_t equals = item.find('=');
    if (equals == std::string::npos || equals == 0) {
      throw UserError(fmt::format("--type: '{}' binds no type parameter; write it like T=bf16", item));
    }
    const std::string name = item.substr(0, equals);
    const TypeBindings::mapped_type value = parse_type_argument(item.substr(equals + 1));
    if (bindings.emplace(name, value).first->second != value) {
      throw UserError(fmt::format("--type: `{}` is bound to two {}; keep one", name,
                                  std::holds_alternative<int64_t>(value) ? "values" : "types"));
    }
  }
  return bindings;
}

std::vector<std::string> builtin_names() { return language::builtin_names(); }

}  // namespace tilewright
