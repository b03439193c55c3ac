#include "runtime/weights/names.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "runtime/error.h"

namespace tilewright::runtime {
namespace {

std::string as_identifier(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return !std::isalnum(c); }, '_');
  return name;
}

// The names that have each identifier.
using Identifiers = std::map<std::string, std::vector<std::string>>;

// `-` and what parameters have in front, or `+` and what the checkpoint has. A bare `-` is no prefix.
std::string common_prefix(std::span<const WantedName> wanted, std::span<const std::string> names,
                          const Identifiers& available) {
  Identifiers weights;
  for (const WantedName& one : wanted) {
    if (one.is_const) weights[as_identifier(one.name)];
  }
  std::map<std::string, int> votes;
  for (const auto& [weight, unused] : weights) {
    for (size_t start = 0; start < weight.size(); ++start) {
      if ((start == 0 || weight[start - 1] == '_') && available.contains(weight.substr(start))) {
        ++votes["-" + weight.substr(0, start)];
      }
    }
  }
  // A file chooses its names, so only a prefix of a sensible length is looked for.
  constexpr size_t kLongestPrefix = 256;
  for (const std::string& name : names) {
    const std::string identifier = as_identifier(name);
    for (size_t dot = name.find('.'); dot < kLongestPrefix; dot = name.find('.', dot + 1)) {
      if (weights.contains(identifier.substr(dot + 1))) ++votes["+" + identifier.substr(0, dot + 1)];
    }
  }
  std::string best = "-";
  int most = 0;
  for (const auto& [prefix, count] : votes) {
    if (count >= most) best = count > most ? prefix : "-";
    most = std::max(most, count);
  }
  return best;
}

}  // namespace

std::vector<WantedName> wanted_names(const plan::Signature& signature) {
  std::vector<WantedName> wanted;
  for (const plan::Parameter& parameter : signature.parameters) {
    const bool is_input = parameter.role != plan::Role::Output && parameter.role != plan::Role::Scalar;
    wanted.push_back({is_input ? parameter.name : "", parameter.role == plan::Role::Const});
  }
  return wanted;
}

std::string some_of(std::span<const std::string> names) {
  constexpr size_t kMostListed = 8;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMostListed); ++i) add_to_list(text, names[i]);
  return names.size() > kMostListed ? concat(text, " and ", names.size() - kMostListed, " more") : text;
}

std::vector<std::string> match_names(std::span<const WantedName> wanted, std::span<const std::string> names) {
  Identifiers available;
  for (const std::string& name : names) available[as_identifier(name)].push_back(name);
  const std::string change = common_prefix(wanted, names, available);
  const std::string prefix = change.substr(1);

  const auto find = [&](const WantedName& one) -> std::string {
    if (one.name.empty()) return "";
    const auto own = available.find(as_identifier(one.name));
    if (own != available.end() && std::ranges::count(own->second, one.name) > 0) return one.name;
    for (const bool uses_prefix : {one.is_const, false}) {
      std::string identifier = as_identifier(one.name);
      if (uses_prefix && change[0] == '+') identifier.insert(0, prefix);
      if (uses_prefix && change[0] == '-' && identifier.starts_with(prefix)) identifier.erase(0, prefix.size());
      const auto alike = available.find(identifier);
      if (alike == available.end()) continue;
      if (alike->second.size() == 1) return alike->second[0];
      fail(Status::InvalidArgument, "the parameter ", one.name, " could be the weight ", alike->second[0], " or ",
           alike->second[1], "; add the right one under the parameter's own name");
    }
    return "";
  };
  std::vector<std::string> found;
  Identifiers takers;
  for (const WantedName& one : wanted) {
    const std::string& name = found.emplace_back(find(one));
    if (name.empty()) continue;
    std::vector<std::string>& parameters = takers[name];
    parameters.push_back(one.name);
    if (parameters.size() > 1) {
      fail(Status::InvalidArgument, "the weight ", name, " could be the parameter ", parameters[0], " or ", one.name,
           "; add each under the parameter's own name");
    }
  }
  return found;
}

}  // namespace tilewright::runtime
