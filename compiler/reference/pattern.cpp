#include "compiler/reference/pattern.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "compiler/ir/signature.h"
#include "compiler/reference/parallel.h"
#include "compiler/reference/program.h"
#include "compiler/reference/random_bits.h"

namespace tilewright::reference {
namespace {

constexpr int64_t kLongAxis = 256;
constexpr int64_t kManyLiveRows = 64;
constexpr int64_t kFewLiveRows = 8;
// Primes, so that no tile is a whole number of periods.
constexpr int64_t kLongPeriod = 13;
constexpr int64_t kShortPeriod = 3;

bool is_float_input(const ir::Operator& op, const Arguments& arguments, int id) {
  const ElementType type = op.tensors[id].type;
  return is_float(type) && !is_packed(type) && arguments.tensors[id].is_present() && !op.tensors[id].shape.empty();
}

// One in each of `count` stripes, and both ends.
std::vector<int64_t> spread_rows(int64_t extent, int64_t count) {
  RandomStream random(extent);
  std::vector<int64_t> rows;
  for (int64_t stripe = 0; stripe < count; ++stripe)
    rows.push_back(stripe * extent / count + random.below(extent / count));
  rows.front() = 0;
  rows.back() = extent - 1;
  return rows;
}

// Along the longest axis of the last input without which every result is zero.
Pattern thinning(const ir::Operator& op, const Arguments& arguments, int64_t rows, int64_t least_extent = kLongAxis) {
  for (int id = ir::parameter_count(op); id-- > 0;) {
    if (!is_float_input(op, arguments, id)) continue;
    const std::vector<int64_t>& shape = arguments.tensors[id].shape();
    const auto longest = std::ranges::max_element(shape);
    if (*longest < least_extent) continue;
    const Premises premises{.pattern = {id, static_cast<int>(longest - shape.begin()), spread_rows(*longest, rows)}};
    const auto vanishes = [](const auto& result) { return result.second->traits.vanishes; };
    if (std::ranges::all_of(Program(op, arguments, premises).results, vanishes)) return premises.pattern;
  }
  return {};
}

// Extents that count rows. Repeats within a row would change its statistics, and repeats under a `max` would tie.
std::vector<ir::Expr> row_extents(const ir::Operator& op, const Arguments& arguments, bool allows_ties) {
  std::vector<ir::Expr> rows;
  std::vector<ir::Expr> others;
  for (int id = 0; id < ir::parameter_count(op); ++id) {
    if (!is_float_input(op, arguments, id)) continue;
    const std::vector<ir::Expr>& shape = op.tensors[id].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis]->operands.empty() && arguments.tensors[id].shape()[axis] >= kLongAxis)
        rows.push_back(shape[axis]);
    }
    if (shape.size() > 1) others.push_back(shape.back());
  }
  for (const ir::Statement& statement : op.statements) {
    for_each_node(statement, [&](const ir::Expr& expr) {
      if (expr->op >= (allows_ties ? ir::Op::ArgMax : ir::Op::MaxOver)) others.push_back(expr->extent());
    });
  }
  ir::for_each_node(others, [&](const ir::Expr& expr) {
    std::erase_if(rows, [&](const ir::Expr& row) { return ir::equal(row, expr); });
  });
  return rows;
}

HostTensor magnitudes_of(const HostTensor& tensor) {
  HostTensor result = tensor.clone();
  const size_t unit = unit_bytes(tensor.type());
  for (size_t byte = unit - 1; byte < result.held_bytes(); byte += unit) result.data()[byte] &= std::byte{0x7f};
  return result;
}

// Each row along `axis` is the row `source_of(row)` of `tensor`, or zero where that is negative.
HostTensor with_rows(const HostTensor& tensor, size_t axis, const std::function<int64_t(int64_t)>& source_of) {
  HostTensor result(tensor.type(), tensor.shape());
  const std::vector<int64_t>& shape = tensor.shape();
  const int64_t row_bytes =
      std::reduce(shape.begin() + axis + 1, shape.end(), int64_t{unit_bytes(tensor.type())}, std::multiplies());
  if (tensor.element_count() == 0) return result;
  std::vector<std::pair<int64_t, int64_t>> copies;
  for (int64_t row = 0; row < shape[axis]; ++row) {
    if (const int64_t source = source_of(row); source >= 0) copies.emplace_back(row, source);
  }
  const int64_t count = std::ssize(copies);
  const int64_t slabs = static_cast<int64_t>(tensor.byte_count()) / row_bytes / shape[axis];
  parallel_for(slabs * count, 1 + (4 << 20) / row_bytes, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i / count * shape[axis];
      const auto [row, source] = copies[i % count];
      for (int64_t done = 0; done < row_bytes;) {
        const std::byte* from = tensor.address_of((first + source) * row_bytes + done);
        const int64_t bytes = std::min<int64_t>(row_bytes - done, tensor.data() + tensor.held_bytes() - from);
        std::memcpy(result.data() + (first + row) * row_bytes + done, from, bytes);
        done += bytes;
      }
    }
  });
  return result;
}

}  // namespace

std::vector<Pattern> patterns_for(const ir::Operator& op, const Arguments& arguments) {
  // Only what one reduction takes from another can be spared.
  int reductions = 0;
  for (const ir::Statement& statement : op.statements) {
    for_each_node(statement, [&](const ir::Expr& expr) { reductions += ir::is_reduction(expr->op); });
  }
  if (reductions < 2) return {};

  std::vector<Pattern> patterns;
  on_deep_stack([&] { patterns = {thinning(op, arguments, kManyLiveRows), thinning(op, arguments, kFewLiveRows)}; });
  const bool is_linear = patterns[0].thinned >= 0;
  std::vector<ir::Expr> rows = row_extents(op, arguments, false);
  // Ties change no maximum, though they do change its gradient.
  if (rows.empty() && !is_linear) rows = row_extents(op, arguments, true);
  if (rows.empty()) return is_linear ? patterns : std::vector<Pattern>();
  if (!is_linear) patterns[0] = {.repeated_extents = rows, .period = kLongPeriod};
  patterns[1].repeated_extents = rows;
  patterns[1].period = kShortPeriod;
  return patterns;
}

int input_to_make_positive(const ir::Operator& op, const Arguments& arguments) {
  const auto compares_floats = [](const ir::Statement& statement) {
    return ir::any_node(statement.value, [](const ir::Expr& expr) {
      return ir::is_comparison(expr->op) && is_float(expr->operands[0]->type);
    });
  };
  if (std::ranges::none_of(op.statements, compares_floats)) return -1;
  int linear = -1;
  on_deep_stack([&] { linear = thinning(op, arguments, 1, 1).thinned; });
  return linear;
}

Arguments in_pattern(const ir::Operator& op, Arguments arguments, const Pattern& pattern) {
  for (int id = 0; id < ir::parameter_count(op); ++id) {
    HostTensor& tensor = arguments.tensors[id];
    for (size_t axis = 0; tensor.is_present() && axis < op.tensors[id].shape.size(); ++axis) {
      if (pattern.repeats(op, id, axis))
        tensor = with_rows(tensor, axis, [&](int64_t row) { return row % pattern.period; });
    }
    if (id == pattern.made_positive) tensor = magnitudes_of(tensor);
    if (id != pattern.thinned) continue;
    tensor = with_rows(tensor, pattern.thinned_axis,
                       [&](int64_t row) { return std::ranges::binary_search(pattern.live_rows, row) ? row : -1; });
  }
  return arguments;
}

}  // namespace tilewright::reference
