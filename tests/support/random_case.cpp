#include "tests/support/random_case.h"

#include <algorithm>
#include <cmath>

#include "compiler/language/language.h"
#include "compiler/reference/random_inputs.h"
#include "tests/support/draft.h"

namespace tilewright::test_support {
namespace {

using reference::HostTensor;

void make_ties(HostTensor& tensor, Dice& dice) {
  for (int64_t i = 0; i < tensor.element_count(); ++i) tensor.set_real(i, dice.pick<double>({-2, -0.5, 0, 1, 1, 3}));
}

void plant_extremes(HostTensor& tensor, Dice& dice) {
  const int64_t count = tensor.element_count();
  for (int64_t left = 1 + dice.below(3); left > 0; --left) {
    const int64_t at = dice.below(count);
    if (is_float(tensor.type())) {
      tensor.set_real(at, dice.pick<double>({NAN, INFINITY, -INFINITY, 0, -7, 200, -60000}));
    } else {
      tensor.set_integer(
          at, dice.pick<int64_t>({-1, -3, 0, 4099, INT32_MAX, (int64_t{1} << 32) + 1, INT64_MIN, INT64_MAX}));
    }
  }
}

// All or the start of one row.
void mask_row(HostTensor& tensor, Dice& dice) {
  const int64_t length = tensor.shape().empty() ? 1 : tensor.shape().back();
  const int64_t start = dice.below(tensor.element_count() / length) * length;
  const int64_t end = start + (dice.chance(50) ? length : dice.below(length));
  for (int64_t i = start; i < end; ++i) tensor.set_real(i, -INFINITY);
}

void make_hostile(reference::Arguments& call, Dice& dice) {
  for (HostTensor& tensor : call.tensors) {
    if (tensor.element_count() == 0) continue;
    if (dice.chance(30)) make_ties(tensor, dice);
    if (dice.chance(tensor.element_count() > 1 ? 50 : 15)) plant_extremes(tensor, dice);
    if (tensor.shape().size() > 1 && dice.chance(15)) mask_row(tensor, dice);
  }
}

}  // namespace

RandomCase random_case(uint64_t seed, const CaseOptions& options) {
  Draft draft(seed, options);
  RandomCase result;
  result.text = write_operator(draft);
  result.op = language::check({"random.tw", result.text});
  Dice& dice = draft.dice;
  for (const std::string& name : result.op.sizes) {
    const Dimension& size = *std::ranges::find(draft.sizes, name, &Dimension::text);
    const int64_t least = draft.never_empty.contains(name) || options.differentiable ? 1 : 0;
    const int64_t bottom = dice.pick<int64_t>({least, 1, size.most / 2 + 1, size.most, size.most, size.most});
    result.ranges.push_back({bottom, size.most});
  }
  for (int turn = 0; turn < 4; ++turn) {
    std::vector<int64_t> sizes;
    sizes.reserve(result.ranges.size());
    for (const auto& [min, max] : result.ranges) {
      sizes.push_back(turn < 2 ? max : turn == 2 ? min : min + dice.below(max - min + 1));
    }
    result.calls.push_back(reference::random_arguments(result.op, sizes, dice.bits()));
    if (turn % 2 == 1 && !options.differentiable) make_hostile(result.calls.back(), dice);
  }
  return result;
}

}  // namespace tilewright::test_support
