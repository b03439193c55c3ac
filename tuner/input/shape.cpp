#include "tuner/input/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "tuner/common/text.h"

namespace tilewright::tuner {
namespace {

int64_t parse_size(const std::string& name, std::string_view text) {
  text = trimmed(text);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) {
    throw UserError(
        fmt::format("--shape: '{0:.60}' is not a whole number; write {1}=128, or {1}=1..128 for a range", text, name));
  }
  if (error != std::errc() || value < 0 || value > plan::kMaxExtent) {
    throw UserError(fmt::format("--shape: {}={:.60} is out of range; the limits of a size are 0 and {}", name, text,
                                plan::kMaxExtent));
  }
  return value;
}

SizeRange parse_range(const std::string& name, std::string_view text) {
  const size_t dots = text.find("..");
  const int64_t min = parse_size(name, text.substr(0, dots));
  const int64_t max = dots == std::string_view::npos ? min : parse_size(name, text.substr(dots + 2));
  if (min > max) {
    throw UserError(fmt::format("--shape: the range {0}={1}..{2} is empty; write {0}={2}..{1}", name, min, max));
  }
  return {min, max};
}

}  // namespace

SizeBindings parse_shape(std::string_view text) {
  SizeBindings bindings;
  for (std::string_view item : split(text, ',')) {
    const auto [name, value] = parse_assignment(item, "--shape", "m=1..128,k=4096");
    if (!bindings.emplace(name, parse_range(name, value)).second) {
      throw UserError(fmt::format("--shape: '{}' is given twice; keep one of them", name));
    }
  }
  return bindings;
}

Box bind_sizes(const std::vector<std::string>& sizes, const SizeBindings& bindings) {
  for (const auto& [name, range] : bindings) {
    if (std::ranges::count(sizes, name) == 0) {
      throw UserError(fmt::format("--shape: the operator has no size '{:.60}'; {}", name,
                                  sizes.empty() ? "it has none, so leave --shape out"
                                                : fmt::format("its sizes are {}", fmt::join(sizes, ", "))));
    }
  }
  Box box;
  std::vector<std::string> missing;
  for (const std::string& name : sizes) {
    const auto found = bindings.find(name);
    if (found == bindings.end()) {
      missing.push_back(name);
    } else {
      box.push_back(found->second);
    }
  }
  if (!missing.empty()) {
    throw UserError(fmt::format("--shape gives no value for {}; add one, as in --shape {}=128",
                                fmt::join(missing, ", "), fmt::join(missing, "=128,")));
  }
  return box;
}

Box parse_box(const std::vector<std::string>& sizes, std::string_view text) {
  return bind_sizes(sizes, parse_shape(text));
}

Box checked_box(const ir::Operator& op, const SizeBindings& bindings) {
  Box box = bind_sizes(op.sizes, bindings);
  const SizePoint highest = highest_corner(box);
  // With `n - w + 1`, say, the highest corner may have a negative dimension while most of the box is sound.
  bool is_negative = false;
  for (const ir::Tensor& tensor : op.tensors) {
    for (const ir::Expr& extent : tensor.shape) is_negative |= ir::evaluate_size(op, extent, highest) < 0;
  }
  for (size_t axis = 0; is_negative && axis < box.size(); ++axis) {
    SizePoint corner = highest;
    corner[axis] = std::clamp<int64_t>(1, box[axis].min, box[axis].max);
    if (is_legal(op, corner)) return box;
  }
  ir::check_sizes(op, highest);
  return box;
}

}  // namespace tilewright::tuner
