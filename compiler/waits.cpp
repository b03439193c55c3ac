#include "compiler/waits.h"

#include <fmt/format.h>

#include <charconv>
#include <sstream>

#include "compiler/error.h"

namespace tilewright {

Config with_waits(Config config, const Waits& waits) {
  config.knobs.erase(kWaitKnob);
  return waits.empty() ? config : config.with(kWaitKnob, fmt::to_string(fmt::join(waits, "+")));
}

void apply_waits(const Config& config, plan::Plan& plan) {
  const auto knob = config.knobs.find(kWaitKnob);
  if (knob == config.knobs.end()) return;
  std::istringstream items(knob->second);
  for (std::string item; std::getline(items, item, '+');) {
    size_t launch = 0;
    const char* end = item.data() + item.size();
    if (std::from_chars(item.data(), end, launch).ptr != end || launch < 1 || launch > plan.launches.size()) {
      throw UserError(fmt::format("--config: wait={} names no launch with '{}'; join numbers from 1 to {} with +",
                                  knob->second, item, plan.launches.size()));
    }
    plan.launches[launch - 1].overlap = false;
  }
}

}  // namespace tilewright
