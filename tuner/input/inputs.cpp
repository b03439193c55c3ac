#include "tuner/input/inputs.h"

#include <fmt/format.h>

#include <cmath>

#include "compiler/error.h"
#include "compiler/ir/narrow_floats.h"
#include "compiler/reference/random_inputs.h"
#include "compiler/reference/rounding.h"
#include "tuner/common/text.h"
#include "tuner/common/time_sheet.h"

namespace tilewright::tuner {
namespace {

constexpr uint64_t kSeed = 1;

bool can_hold(ElementType type, double value) {
  if (is_narrow_float(type)) return std::abs(value) <= ir::format_of(type).largest;
  return is_float(type) ? std::isfinite(reference::round_to(type, value))
                        : static_cast<double>(reference::truncate(type, value)) == value;
}

}  // namespace

Inputs::Inputs(const ir::Operator& op, const Subject& subject)
    : given(read_inputs(op, subject.inputs)), bounds(checked_bounds(op, subject)) {}

reference::Arguments Inputs::at(const ir::Operator& op, const SizePoint& point) const {
  const Activity activity("drawing inputs");
  return reference::random_arguments(op, point, kSeed, tensors_at(op, given, point), reference::Repeats::Allowed,
                                     bounds);
}

std::vector<NamedBounds> parse_bounds(const std::string& text) {
  std::vector<NamedBounds> all;
  for (std::string_view item : split(text, ',')) {
    const auto [name, range] = parse_assignment(item, "--bounds", "length=1..4096");
    const size_t dots = range.find("..");
    const auto least = number_in<double>(trimmed(range.substr(0, dots)));
    const auto greatest = dots == std::string::npos ? least : number_in<double>(trimmed(range.substr(dots + 2)));
    const bool is_ambiguous = range.find("...") != std::string::npos;  // `0...5` would end at a half.
    if (is_ambiguous || !least || !greatest || !(*least <= *greatest) || !std::isfinite(*greatest - *least)) {
      throw UserError(fmt::format(
          "--bounds: '{:.60}' is no range; give the least and the greatest value, as in {:.60}=1..4096", range, name));
    }
    all.push_back({name, *least, *greatest});
  }
  return all;
}

reference::StatedBounds checked_bounds(const ir::Operator& op, const Subject& subject) {
  reference::StatedBounds bounds;
  for (const auto& [name, least, greatest] : parse_bounds(subject.bounds)) {
    const int id = input_named(op, name, "--bounds");
    const ElementType type = op.tensors[id].type;
    if (!can_hold(type, least) || !can_hold(type, greatest)) {
      throw UserError(fmt::format("--bounds: '{}' is {}, which cannot hold {}; give values of that type", name,
                                  name_of(type), can_hold(type, least) ? greatest : least));
    }
    const auto gives_it = [&](const std::string& item) {
      return parse_assignment(item, "--in", "x=x.npy").name == name;
    };
    if (!bounds.try_emplace(id, least, greatest).second || std::ranges::any_of(subject.inputs, gives_it))
      throw UserError(fmt::format("--bounds: '{}' has bounds or an --in already; keep one of them", name));
  }
  return bounds;
}

}  // namespace tilewright::tuner
