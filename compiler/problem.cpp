#include "compiler/problem.h"

#include <fmt/format.h>

#include <array>

#include "compiler/error.h"

namespace tilewright {

Target Target::parse(const std::string& name) {
  constexpr std::array kCapabilities = {0, 80, 86, 87, 89, 90};
  std::vector<std::string> known;
  for (int capability : kCapabilities) {
    const Target target{capability};
    if (target.name() == name) return target;
    known.push_back(target.name());
  }
  throw UserError(fmt::format("unknown target '{}'; choose one of {} (a newer card runs sm_80 code)", name,
                              fmt::join(known, ", ")));
}

std::string Target::name() const {
  return is_host() ? "host" : fmt::format("sm_{}{}", capability, capability == 90 ? "a" : "");
}

}  // namespace tilewright
