// A knob is an `int` field of a struct of settings, with the values that it may take.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tilewright::schedules {

template <typename Settings>
struct Knob {
  std::string name;
  int Settings::* field;
  std::vector<int> values;
  std::vector<std::string> labels;  // For a knob whose values are words, by value.
  bool is_minor = false;            // Settings that differ only in such knobs are near duplicates.
  // It never makes a setting illegal, and no model foresees its effect. Lists hold only its first value; a search
  // reaches the others as neighbours.
  bool is_tweak = false;
};

// `may_extend` sees a setting whose first so many knobs are chosen.
template <typename Settings>
void for_each_setting(const std::vector<Knob<Settings>>& knobs, Settings setting,
                      const std::function<void(const Settings&)>& visit,
                      const std::function<bool(const Settings&, size_t)>& may_extend = {}, size_t first = 0) {
  if (first == knobs.size()) return visit(setting);
  if (may_extend && !may_extend(setting, first)) return;
  for (int value : knobs[first].values) {
    setting.*knobs[first].field = value;
    for_each_setting(knobs, setting, visit, may_extend, first + 1);
    if (knobs[first].is_tweak) break;
  }
}

}  // namespace tilewright::schedules
