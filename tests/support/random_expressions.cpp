#include <algorithm>

#include "tests/support/draft.h"

namespace tilewright::test_support {
namespace {

constexpr size_t kMostInputs = 10;

std::string real(Draft& draft, int depth) { return random_expression(draft, Kind::Real, depth); }
std::string integer(Draft& draft, int depth) { return random_expression(draft, Kind::Integer, depth); }
std::string boolean(Draft& draft, int depth) { return random_expression(draft, Kind::Boolean, depth); }

// Usually the innermost index and some others, now and then out of order.
std::vector<Index> some_indices(Draft& draft) {
  std::vector<Index> indices;
  for (const Index& index : draft.scope) {
    if (draft.dice.chance(&index == &draft.scope.back() ? 90 : 70)) indices.push_back(index);
  }
  while (indices.size() > 4) indices.erase(indices.begin());
  if (indices.size() > 1 && draft.dice.chance(20)) std::swap(indices[indices.size() - 2], indices.back());
  return indices;
}

std::string any_index(Draft& draft) { return draft.scope.empty() ? "0" : draft.dice.pick(draft.scope).name; }

std::string gathering_index(Draft& draft) {
  if (draft.inputs.size() >= kMostInputs) return fill("{} % 3", {integer(draft, 0)});
  std::vector<Index> indices;
  if (!draft.scope.empty()) indices.push_back(draft.dice.pick(draft.scope));
  return read_new_input(draft, Kind::Integer, indices, draft.dice.pick({"i32", "i64", "u8"}));
}

std::string index_along(Draft& draft, const Dimension& axis) {
  std::vector<Index> fitting = draft.scope;
  std::erase_if(fitting, [&](const Index& index) { return index.along != axis; });
  if (fitting.empty()) return draft.dice.chance(50) ? gathering_index(draft) : any_index(draft);
  std::string own = draft.dice.pick(fitting).name;
  switch (draft.dice.below(24)) {
    case 0: return own + draft.dice.pick({" + 1", " - 1", " - 2"});
    case 1: return own + draft.dice.pick({" / 2", " * 2", " * 2 + 1", " % 4", " / 8"});
    case 2: return fill("{} - 1 - {}", {axis.text, own});
    case 3: return fill("{} + {}", {own, any_index(draft)});
    case 4: return gathering_index(draft);
    default: return own;
  }
}

std::string literal(Draft& draft, Kind kind) {
  if (kind == Kind::Real) return draft.dice.pick({"0.5", "2.0", "-1.25", "0.1", "3.0", "1e-2", "1.0", "0.0"});
  return kind == Kind::Integer ? draft.dice.pick({"0", "1", "2", "3", "-5", "7", "100"}) : "true";
}

std::string leaf(Draft& draft, Kind kind) {
  Dice& dice = draft.dice;
  if (dice.chance(8)) return literal(draft, kind);
  if (kind == Kind::Integer && dice.chance(25)) return any_index(draft);
  const bool has_room = draft.inputs.size() < kMostInputs;
  if (has_room && dice.chance(6)) {
    std::string name = draft.new_name("s");
    draft.inputs.push_back(fill("{}: {}", {name, random_type(draft, kind, false)}));
    return name;
  }
  std::vector<DraftTensor> known = draft.readable;
  std::erase_if(known, [&](const DraftTensor& tensor) { return tensor.kind != kind; });
  if (has_room && (known.empty() || dice.chance(45))) return read_new_input(draft, kind, some_indices(draft));
  if (known.empty()) return literal(draft, kind);

  const auto is_computed = [](const DraftTensor& tensor) { return tensor.name[0] != 'x'; };
  const auto latest = std::find_if(known.rbegin(), known.rend(), is_computed);
  const DraftTensor tensor = latest != known.rend() && dice.chance(60) ? *latest : dice.pick(known);
  std::vector<std::string> indices;
  indices.reserve(tensor.shape.size());
  for (const Dimension& axis : tensor.shape) indices.push_back(index_along(draft, axis));
  return fmt::format("{}[{}]", tensor.name, fmt::join(indices, ", "));
}

std::string reduction(Draft& draft, const std::string& name, Kind term_kind, int depth) {
  Dice& dice = draft.dice;
  const bool is_arg = name.starts_with("arg");
  const size_t outer = draft.scope.size();
  std::vector<std::string> ranges;
  for (int count = dice.chance(15) ? 2 : 1; count > 0; --count) {
    Index index{draft.new_name("r"), random_dimension(draft)};
    std::string bound = index.along.text;
    if (is_arg) {
      draft.never_empty.insert(bound);
    } else if (!draft.scope.empty() && dice.chance(15)) {
      bound = fill("min({}{}, {})", {any_index(draft), dice.pick({"", " + 1"}), bound});
    } else if (dice.chance(4)) {
      bound = fill("min({}, {})", {gathering_index(draft), bound});
    }
    ranges.push_back(index.name + " < " + bound);
    draft.scope.push_back(index);
  }
  std::string term = random_expression(draft, term_kind, depth);
  if (name == "prod" && term_kind == Kind::Real) term = fill("1.0 + 0.125 * tanh({})", {term});
  draft.scope.resize(outer);
  if (draft.options.ranks && name != "sum" && name != "prod") {
    term += ", " + (dice.chance(70) ? any_index(draft) : dice.chance(50) ? gathering_index(draft) : integer(draft, 0));
  }
  return fmt::format("{}[{}]({})", name, fmt::join(ranges, ", "), term);
}

std::string real_function(Draft& draft, int depth) {
  Dice& dice = draft.dice;
  const bool is_smooth = draft.options.differentiable;
  switch (dice.below(is_smooth ? 4 : 7)) {
    case 0: return fill("{}(abs({}) + 0.25)", {dice.pick({"log", "sqrt", "rsqrt"}), real(draft, depth)});
    case 1: return fill("pow(abs({}) + 0.5, tanh({}))", {real(draft, depth), real(draft, 0)});
    case 2: return fill(is_smooth ? "exp(sin({}))" : "exp({})", {real(draft, depth)});
    case 3:
      return fill("{}({})", {dice.pick({"sin", "cos", "tanh", "sigmoid", "erf", "abs", "-"}), real(draft, depth)});
    case 4: return fill("{}({})", {dice.pick({"f16", "bf16", "f32", "f64"}), real(draft, depth)});
    case 5: return fill("{}({})", {dice.pick({"floor", "floor", "log", "sqrt", "rsqrt"}), real(draft, depth)});
    default:
      return fill(dice.pick({"pow({}, 2)", "pow({}, 3.0)", "({} % 1.5)", "({} % -0.75)", "max({}, -inf)"}),
                  {real(draft, depth)});
  }
}

std::string real_operation(Draft& draft, int depth) {
  Dice& dice = draft.dice;
  const int64_t choice = dice.below(20);
  if (choice < 7) return fill("({} {} {})", {real(draft, depth), dice.pick({"+", "-", "*", "*"}), real(draft, depth)});
  if (choice < 11) return real_function(draft, depth);
  if (choice < 15) return reduction(draft, dice.pick({"sum", "sum", "sum", "max", "min", "prod"}), Kind::Real, depth);
  if (choice == 15) return fill("{}({}, {})", {dice.pick({"min", "max"}), real(draft, depth), real(draft, depth)});
  if (choice == 16)
    return fill("({} * {})", {real(draft, depth), dice.chance(70) ? integer(draft, 0) : boolean(draft, 0)});
  if (choice == 17) return fill("where({}, {}, {})", {boolean(draft, depth), real(draft, depth), real(draft, depth)});
  const bool may_be_zero = !draft.options.differentiable && dice.chance(30);
  return fill(may_be_zero ? "({} / {})" : "({} / (abs({}) + 0.5))", {real(draft, depth), real(draft, depth)});
}

std::string integer_operation(Draft& draft, int depth) {
  Dice& dice = draft.dice;
  switch (dice.below(draft.options.differentiable ? 3 : 12)) {
    case 0: return fill("{}({}, {})", {dice.pick({"min", "max"}), integer(draft, depth), integer(draft, depth)});
    case 1: return fill("where({}, {}, {})", {boolean(draft, depth), integer(draft, depth), integer(draft, depth)});
    case 2: return fill("{}({})", {dice.pick({"abs", "-", "i8", "u8", "i32", "i4", "u4"}), integer(draft, depth)});
    case 3: return fill("{}({} * 8.0)", {dice.pick({"i64", "i32", "i8", "u8", "i4"}), real(draft, depth)});
    case 4: return reduction(draft, dice.pick({"sum", "sum", "max", "min", "prod", "argmax"}), Kind::Integer, depth);
    case 5:
    case 6: return reduction(draft, dice.pick({"argmax", "argmin"}), Kind::Real, dice.chance(60) ? 0 : depth);
    case 7: return reduction(draft, "sum", Kind::Boolean, depth);
    default:
      return fill("({} {} {})", {integer(draft, depth), dice.pick({"+", "-", "*", "/", "%"}), integer(draft, depth)});
  }
}

std::string boolean_operation(Draft& draft, int depth) {
  Dice& dice = draft.dice;
  const std::string comparison = dice.pick({"<", "<=", ">", ">=", "==", "!="});
  switch (dice.below(draft.options.differentiable ? 4 : 8)) {
    case 0: return fill("({} {} {})", {boolean(draft, depth), dice.pick({"and", "or"}), boolean(draft, depth)});
    case 1: return fill("(not {})", {boolean(draft, depth)});
    case 2: return fill("({} {} {})", {integer(draft, depth), comparison, integer(draft, depth)});
    case 3: return fill("({} > 0.3)", {real(draft, depth)});
    case 4: return reduction(draft, dice.pick({"max", "min"}), Kind::Boolean, depth);
    case 5: return fill("bool({})", {dice.chance(50) ? integer(draft, depth) : real(draft, 0)});
    default: return fill("({} {} {})", {real(draft, depth), comparison, real(draft, depth)});
  }
}

}  // namespace

std::string random_expression(Draft& draft, Kind kind, int depth) {
  if (depth <= 0 || draft.dice.chance(12)) return leaf(draft, kind);
  if (draft.options.ranks && draft.dice.chance(30))
    return reduction(draft, draft.dice.pick({"max", "min"}), kind, depth / 2);
  if (kind == Kind::Real) return real_operation(draft, depth - 1);
  return kind == Kind::Integer ? integer_operation(draft, depth - 1) : boolean_operation(draft, depth - 1);
}

}  // namespace tilewright::test_support
