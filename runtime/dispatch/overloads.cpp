#include "runtime/dispatch/overloads.h"

#include <algorithm>

#include "runtime/dispatch/dlpack.h"
#include "runtime/error.h"
#include "runtime/plan/describe.h"

namespace tilewright::runtime {
namespace {

// `T=f16, W=i8` gives `T=f16` and `W=i8`.
std::vector<std::string> split_bindings(std::string_view types) {
  std::vector<std::string> bindings(1);
  for (const char c : types) {
    if (c == ',') bindings.emplace_back();
    if (c != ',' && c != ' ') bindings.back() += c;
  }
  std::erase(bindings, "");
  return bindings;
}

std::string constants_of(const StoredOperator& stored) {
  std::string text;
  for (const std::string& binding : split_bindings(stored.types)) {
    if (binding[binding.find('=') + 1] <= '9') add_to_list(text, binding);
  }
  return text;
}

// All of a declaration but its element types.
std::string outline(const StoredOperator& stored) {
  std::string text;
  for (const std::string& binding : split_bindings(stored.types))
    add_to_list(text, binding.substr(0, binding.find('=')));
  for (const std::string& size : stored.signature.sizes) add_to_list(text, size);
  for (const plan::Parameter& parameter : stored.signature.parameters) {
    add_to_list(text,
                concat(parameter.name, static_cast<int>(parameter.role), describe_shape(parameter, stored.signature)));
  }
  return text;
}

std::string list_declarations(std::span<const StoredOperator> overloads) {
  std::string text;
  for (const StoredOperator& stored : overloads) {
    constexpr size_t kMostListed = 24;
    size_t listed = 0;
    std::string parameters;
    for (const plan::Parameter& parameter : stored.signature.parameters) {
      // A model's weights would fill pages.
      const bool is_listed = stored.signature.parameters.size() <= kMostListed || parameter.role != plan::Role::Const;
      if (is_listed && ++listed <= kMostListed) add_to_list(parameters, describe(parameter, stored.signature));
    }
    if (std::min(listed, kMostListed) < stored.signature.parameters.size()) add_to_list(parameters, "and others");
    const std::string types = stored.types.empty() ? "" : concat("<", stored.types, ">");
    text += concat("\n  ", stored.signature.name, types, "(", parameters, ")");
  }
  return text + overloads.front().stale_note;
}

struct Fit {
  size_t matched = 0;  // Leading arguments whose types fit.
  size_t exact = 0;

  auto operator<=>(const Fit&) const = default;
};

Fit fit_of(const plan::Signature& signature, std::span<const DLTensor> arguments) {
  Fit fit;
  for (; fit.matched < arguments.size(); ++fit.matched) {
    const plan::Parameter& parameter = signature.parameters[fit.matched];
    if (parameter.role == plan::Role::Scalar || is_left_out(arguments[fit.matched])) continue;
    const TypeMatch match = match_type(arguments[fit.matched].dtype, parameter.type);
    if (match == TypeMatch::None) break;
    fit.exact += match == TypeMatch::Exact;
  }
  return fit;
}

}  // namespace

std::vector<StoredOperator> read_overloads(const Database& database, const std::string& name, std::string_view types) {
  std::vector<StoredOperator> overloads = database.read_operators(name);
  std::string stale;
  const std::vector<std::string> stale_types = database.stale_types(name);
  for (const std::string& bound : stale_types) add_to_list(stale, bound.empty() ? name : concat(name, "<", bound, ">"));
  if (!stale.empty()) stale += " is stale: another text of the operator was tuned after it; tune it again";
  for (StoredOperator& stored : overloads) stored.stale_note = stale.empty() ? "" : "\n  " + stale;
  if (overloads.empty()) {
    if (!stale.empty()) fail(Status::NotTuned, database.name(), ": ", stale);
    std::string names;
    for (const std::string& stored : database.operator_names()) add_to_list(names, stored);
    fail(Status::NotFound, database.name(), " has no tuned operator '", name,
         "'; run `tilewright tune` for it. It has ", names.empty() ? "none" : names);
  }

  const std::vector<std::string> wanted = split_bindings(types);
  const auto lacks_types = [&wanted](const StoredOperator& stored) {
    const std::vector<std::string> bindings = split_bindings(stored.types);
    return std::ranges::any_of(wanted, [&](const std::string& one) { return std::ranges::count(bindings, one) == 0; });
  };
  if (std::ranges::all_of(overloads, lacks_types)) {
    fail(Status::NotTuned, name, " is not tuned for ", types, "; run `tilewright tune` with --type. Stored in ",
         database.name(), ":", list_declarations(overloads));
  }
  std::erase_if(overloads, lacks_types);

  // One that has the latest's constants and was declared otherwise is left over from an older text.
  const std::string latest = outline(overloads.front());
  const std::string constants = constants_of(overloads.front());
  std::erase_if(overloads, [&](const StoredOperator& stored) {
    return outline(stored) != latest && constants_of(stored) == constants;
  });
  return overloads;
}

std::vector<StoredOperator> with_one_declaration(std::vector<StoredOperator> overloads) {
  for (const StoredOperator& stored : overloads) {
    if (outline(stored) == outline(overloads.front())) continue;
    fail(Status::InvalidArgument, stored.signature.name,
         " is stored with several constants, which change its shapes; name them in the types, as \"",
         constants_of(stored), "\". Stored:", list_declarations(overloads));
  }
  return overloads;
}

size_t choose_overload(std::span<const StoredOperator> overloads, std::span<const DLTensor> arguments) {
  const plan::Signature& latest = overloads.front().signature;
  if (arguments.size() != latest.parameters.size()) {
    fail(Status::InvalidArgument, latest.name, " takes ", latest.parameters.size(),
         " arguments, outputs included, not ", arguments.size(), ":", list_declarations(overloads));
  }

  size_t best = 0;
  Fit best_fit = fit_of(latest, arguments);
  bool is_tied = false;
  for (size_t i = 1; i < overloads.size(); ++i) {
    const Fit fit = fit_of(overloads[i].signature, arguments);
    if (fit >= best_fit) is_tied = fit == best_fit;
    if (fit > best_fit) best = i, best_fit = fit;
  }
  if (best_fit.matched < arguments.size()) {
    fail(Status::InvalidArgument, latest.name, ": ", latest.parameters[best_fit.matched].name, " has the type ",
         describe(arguments[best_fit.matched].dtype), ", not ",
         name_of(overloads[best].signature.parameters[best_fit.matched].type),
         "; convert it, or tune for that type. Stored:", list_declarations(overloads));
  }
  if (is_tied) {
    fail(Status::InvalidArgument, latest.name,
         ": these arguments fit several stored types; name the types. Stored:", list_declarations(overloads));
  }
  return best;
}

}  // namespace tilewright::runtime
