#include "tuner/common/time_sheet.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace tilewright::tuner {
namespace {

thread_local TimeSheet own_sheet;
thread_local Activity* innermost = nullptr;

}  // namespace

TimeSheet TimeSheet::take() { return std::exchange(own_sheet, {}); }

void TimeSheet::add(const Line& line) {
  const auto found = std::ranges::find(lines, line.activity, &Line::activity);
  if (found == lines.end()) return lines.push_back(line);
  found->seconds += line.seconds;
  found->count += line.count;
}

std::string TimeSheet::text() const {
  std::vector<Line> sorted = lines;
  std::ranges::sort(sorted, std::greater(), &Line::seconds);
  std::string text;
  for (const auto& [activity, seconds, count] : sorted) {
    text += fmt::format("{}{:.2f} s {} ({})", text.empty() ? "" : ", ", seconds, activity, count);
  }
  return text;
}

Activity::Activity(const char* name) : name_(name), outer_(std::exchange(innermost, this)) {}

Activity::~Activity() {
  const double seconds = watch_.seconds();
  own_sheet.add({name_, seconds - inner_seconds_, 1});
  if (outer_) outer_->inner_seconds_ += seconds;
  innermost = outer_;
}

}  // namespace tilewright::tuner
