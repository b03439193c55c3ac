// A setting of a schedule's knobs, written `parts=4,tile_m=64`.
#pragma once

#include <array>
#include <map>
#include <string>

namespace tilewright {

// Marks a configuration's siblings for views.
inline constexpr const char* kViewsKnob = "views";
inline constexpr const char* kAlignedViews = "aligned";
inline constexpr const char* kUnmergedViews = "unmerged";
inline constexpr std::array kViewKinds = {kAlignedViews, kUnmergedViews};

struct Config {
  // In an operator of several steps, a name starts with its step's number: `2.parts`.
  std::map<std::string, std::string> knobs;

  static Config parse(const std::string& text);  // Throws UserError.
  std::string text() const;
  Config with(const std::string& knob, const std::string& value) const;
  bool operator==(const Config&) const = default;
  bool operator<(const Config& other) const { return knobs < other.knobs; }
};

}  // namespace tilewright
