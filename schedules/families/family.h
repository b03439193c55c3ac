// A family of schedules for one step: its knobs, which settings are legal, a rough cost, and the launches.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "schedules/common/knob.h"
#include "schedules/families/launch.h"

namespace tilewright::schedules {

inline constexpr size_t kMaxKnobs = 20;
// For each knob, the position of its value among its choices; then zeros. A step keeps a list of up to millions.
using Setting = std::array<uint8_t, kMaxKnobs>;

class Family {
 public:
  struct Choices {
    std::string knob;
    std::vector<std::string> values;
    bool is_minor;
    bool is_tweak;
  };

  virtual ~Family() = default;

  virtual std::string name() const = 0;
  virtual std::vector<Choices> choices() const = 0;
  // Null for a legal setting.
  virtual const char* objection(const Setting& setting) const = 0;
  // In ascending order, with each tweak at its first value.
  virtual std::vector<Setting> legal_settings() const = 0;
  // In microseconds.
  virtual std::function<double(const Setting&)> cost_at(const SizePoint& point) const = 0;
  // Adds its temporaries to `program`, a copy of the one that the family matched.
  virtual Launches build(const Setting& setting, planning::Program& program) const = 0;
};

// Lets a family work with a struct of named knobs.
template <typename Settings>
class FamilyOf : public Family {
 public:
  std::string name() const final { return name_; }

  std::vector<Choices> choices() const final {
    std::vector<Choices> all;
    for (const Knob<Settings>& knob : knobs_) {
      Choices& choices = all.emplace_back(Choices{knob.name, {}, knob.is_minor, knob.is_tweak});
      for (int value : knob.values)
        choices.values.push_back(knob.labels.empty() ? std::to_string(value) : knob.labels[value]);
    }
    return all;
  }

  const char* objection(const Setting& setting) const final { return object_to(decode(setting)); }

  std::vector<Setting> legal_settings() const final {
    std::vector<Setting> legal;
    const auto add = [&](const Settings& settings) {
      if (object_to(settings)) return;
      Setting& setting = legal.emplace_back();
      for (size_t i = 0; i < knobs_.size(); ++i) {
        setting[i] = std::ranges::find(knobs_[i].values, settings.*knobs_[i].field) - knobs_[i].values.begin();
      }
    };
    for_each_setting<Settings>(knobs_, defaults_, add,
                               [&](const Settings& settings, size_t chosen) { return may_extend(settings, chosen); });
    return legal;
  }

  std::function<double(const Setting&)> cost_at(const SizePoint& point) const final {
    return [this, cost = model_at(point)](const Setting& setting) { return cost(decode(setting)); };
  }

  Launches build(const Setting& setting, planning::Program& program) const final {
    return launches(decode(setting), program);
  }

 protected:
  using Model = std::function<double(const Settings&)>;

  FamilyOf(std::string name, const planning::Program& program) : name_(std::move(name)), program_(program) {}

  virtual const char* object_to(const Settings&) const { return nullptr; }
  // Prunes a large space early: false where no values of the knobs after the first `chosen` make a setting legal.
  virtual bool may_extend(const Settings&, size_t /*chosen*/) const { return true; }
  virtual Launches launches(const Settings& settings, planning::Program& program) const = 0;
  // Unless a family has a quicker way, the sum over its launches.
  virtual Model model_at(const SizePoint& point) const {
    return [this, point](const Settings& settings) {
      planning::Program scratch = program_;
      return estimate(scratch, launches(settings, scratch), point);
    };
  }

  std::string name_;
  const planning::Program& program_;
  std::vector<Knob<Settings>> knobs_;
  Settings defaults_{};

 private:
  Settings decode(const Setting& setting) const {
    Settings settings = defaults_;
    for (size_t i = 0; i < knobs_.size(); ++i) settings.*knobs_[i].field = knobs_[i].values[setting[i]];
    return settings;
  }
};

using Families = std::vector<std::unique_ptr<const Family>>;

}  // namespace tilewright::schedules
