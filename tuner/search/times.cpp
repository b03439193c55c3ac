#include "tuner/search/times.h"

namespace tilewright::tuner {

std::vector<Config> fastest(const Times& times, size_t count) {
  std::multimap<double, const Config*> order;
  for (const auto& [config, time] : times) order.emplace(time, &config);
  std::vector<Config> configs;
  for (auto next = order.begin(); next != order.end() && configs.size() < count; ++next)
    configs.push_back(*next->second);
  return configs;
}

}  // namespace tilewright::tuner
