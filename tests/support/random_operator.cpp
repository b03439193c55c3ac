// The statements of a random operator: free-form ones, and the shapes that the schedule families look for.
#include <algorithm>

#include "tests/support/draft.h"

namespace tilewright::test_support {
namespace {

Kind random_kind(Draft& draft) {
  if (draft.options.differentiable || draft.dice.chance(72)) return Kind::Real;
  return draft.dice.chance(75) ? Kind::Integer : Kind::Boolean;
}

Index open_index(Draft& draft, const Dimension& along) {
  return draft.scope.emplace_back(Index{draft.new_name("i"), along});
}
Index open_index(Draft& draft) { return open_index(draft, random_dimension(draft)); }

// Often over the shape of an earlier tensor, so that statements fit together.
void open_indices(Draft& draft) {
  if (!draft.readable.empty() && draft.dice.chance(60)) {
    for (const Dimension& axis : draft.dice.pick(draft.readable).shape) open_index(draft, axis);
    return;
  }
  for (int rank = draft.dice.pick<int>({0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4}); rank > 0; --rank) open_index(draft);
}

std::string listed(const std::vector<Index>& indices, bool with_bounds) {
  std::string text;
  for (const Index& index : indices) {
    text += (text.empty() ? "" : ", ") + index.name + (with_bounds ? " < " + index.along.text : "");
  }
  return text;
}

DraftTensor tensor_along(Draft& draft, const char* stem, Kind kind, const std::vector<Index>& indices) {
  DraftTensor tensor{draft.new_name(stem), kind};
  for (const Index& index : indices) tensor.shape.push_back(index.along);
  return tensor;
}

// An output or an `inout` tensor; the latter may be read at once.
DraftTensor declare_result(Draft& draft, Kind kind, const std::vector<Index>& indices, bool is_inout) {
  DraftTensor tensor = tensor_along(draft, "y", kind, indices);
  const std::string type = random_type(draft, kind, !indices.empty());
  (is_inout ? draft.inputs : draft.outputs).push_back(declaration(draft, tensor, is_inout ? "inout " : "", type));
  return tensor;
}

// Defines a `let` or an output over the indices in scope.
void define(Draft& draft, Kind kind, const std::string& value, bool is_let) {
  const DraftTensor tensor =
      is_let ? tensor_along(draft, "t", kind, draft.scope) : declare_result(draft, kind, draft.scope, false);
  draft.statements.push_back(
      fill("{}{}[{}] = {}", {is_let ? "let " : "", tensor.name, listed(draft.scope, is_let), value}));
  draft.readable.push_back(tensor);
}

void write_definition(Draft& draft, bool is_let) {
  open_indices(draft);
  const Kind kind = random_kind(draft);
  define(draft, kind, random_expression(draft, kind, 1 + static_cast<int>(draft.dice.below(3))), is_let);
}

void write_update_in_place(Draft& draft) {
  open_indices(draft);
  const Kind kind = random_kind(draft);
  const DraftTensor tensor = declare_result(draft, kind, draft.scope, true);
  draft.readable.push_back(tensor);
  const std::string element = fill("{}[{}]", {tensor.name, listed(draft.scope, false)});
  const std::string old =
      draft.scope.empty() || draft.dice.chance(70)
          ? element
          : fill("{}[{} {} 1]", {tensor.name, listed(draft.scope, false), draft.dice.pick({"+", "-"})});
  draft.statements.push_back(
      fill("{} = {} {} {}", {element, old, kind == Kind::Boolean ? "or" : "+", random_expression(draft, kind, 2)}));
}

std::string matrix_operand(Draft& draft, std::vector<Index> indices, const Index& reduced, const std::string& type) {
  indices.insert(draft.dice.chance(50) ? indices.end() : indices.end() - 1, reduced);
  return read_new_input(draft, type == "T" ? Kind::Real : Kind::Integer, indices, type);
}

void write_contraction(Draft& draft, bool is_let) {
  Dice& dice = draft.dice;
  std::vector<Index> rows, columns;
  if (dice.chance(20)) rows = columns = {open_index(draft, {"2", 2})};
  rows.push_back(open_index(draft));
  columns.push_back(open_index(draft));
  const Index reduced = open_index(draft);
  const bool is_exact = dice.chance(20);
  const std::string left = matrix_operand(draft, rows, reduced, is_exact ? dice.pick({"i8", "u8"}) : "T");
  const auto product = [&] {
    if (is_exact) {
      const std::string right = matrix_operand(draft, columns, reduced, dice.pick({"i8", "i8", "u8", "i4"}));
      return fill("(T(0.0001) * sum[{}]({} * {}))", {listed({reduced}, true), left, right});
    }
    const std::string type = dice.pick({"T", "T", "T", "i8", "i8", "u8", "i4", "u4"});
    std::string right = matrix_operand(draft, columns, reduced, type);
    if (type != "T" && dice.chance(50)) {
      const std::string group = dice.pick({"32", "128"});
      const Index groups{reduced.name + " / " + group,
                         {fill("{} / {} + 1", {"(" + reduced.along.text + ")", group}), 32}};
      right = fill("(({}{}) * {})", {right, type[0] == 'u' ? " - 8" : "", matrix_operand(draft, columns, groups, "T")});
    }
    return fill("sum[{}]({} * {})", {listed({reduced}, true), left, right});
  };
  std::string value = product();
  if (dice.chance(15)) value = fill("tanh({}) * {}", {value, product()});
  draft.scope.pop_back();
  if (dice.chance(40)) value = fill("{} * {}", {value, read_new_input(draft, Kind::Real, {columns.back()}, "T")});
  if (dice.chance(40)) value = fill("{} + {}", {value, random_expression(draft, Kind::Real, 0)});
  if (dice.chance(25)) value = fill(dice.pick({"max({}, 0.0)", "sigmoid({})"}), {value});
  define(draft, Kind::Real, value, is_let);
}

// Which pairs of a row and a key count.
std::string key_condition(Draft& draft, const Index& row, const Index& key) {
  Dice& dice = draft.dice;
  switch (dice.below(4)) {
    case 0: return fill("{} <= {}{}", {key.name, row.name, dice.pick({"", "", " + 40"})});
    case 1: return fill("{} <= {} and {} > {} - 70", {key.name, row.name, key.name, row.name});
    case 2: return fill("{} / 48 == {} / 48 or {} == 0", {key.name, row.name, key.name});
    default: return fill("{} or {} == 0", {read_new_input(draft, Kind::Boolean, {key}), key.name});
  }
}

// A product whose results are changed pointwise, and then reduced along their rows or multiplied again.
void write_chained_products(Draft& draft, bool is_let) {
  Dice& dice = draft.dice;
  const auto width = [&] {
    const int64_t length = dice.pick<int64_t>({32, 64, 64, 80, 128});
    return Index{draft.new_name("i"), {std::to_string(length), length}};
  };
  const std::vector<Index> heads(dice.below(2), open_index(draft, {"2", 2}));
  const Index depth = draft.scope.emplace_back(width());
  const Index row = open_index(draft);
  const Index key = open_index(draft);
  const Index column = dice.chance(60) ? Index{draft.new_name("i"), depth.along} : width();
  const bool heads_lead = dice.chance(70);
  const auto along = [&](const std::vector<Index>& own) {
    std::vector<Index> indices = own;
    indices.insert(indices.begin() + (heads_lead ? 0 : 1), heads.begin(), heads.end());
    return indices;
  };
  const auto input = [&](const std::vector<Index>& own) { return read_new_input(draft, Kind::Real, along(own), "T"); };
  const auto let = [&](const std::vector<Index>& own, const std::string& value) {
    draft.scope = along(own);
    define(draft, Kind::Real, value, true);
    return fill("{}[{}]", {draft.readable.back().name, listed(draft.scope, false)});
  };
  const auto over_keys = [&](const char* reduction, const std::string& term) {
    return fill("{}[{}]({})", {reduction, listed({key}, true), term});
  };

  std::string score =
      fill("sum[{}]({} * {}) * 0.125", {listed({depth}, true), input({row, depth}), input({key, depth})});
  if (dice.chance(20)) score = fill("5.0 * tanh({} / 5.0)", {score});
  if (dice.chance(20)) score = fill("{} + 0.01 * ({} - {})", {score, key.name, row.name});
  if (dice.chance(20)) score = fill("{} + {}", {score, dice.chance(50) ? input({key}) : input({row, key})});
  if (dice.chance(50)) score = fill("where({}, {}, -inf)", {key_condition(draft, row, key), score});
  score = let({row, key}, score);

  std::string value;
  if (dice.chance(25)) {
    const std::string weight = fill(dice.pick({"max({}, 0.0)", "sigmoid({})"}), {score});
    value = over_keys("sum", fill("{} * {}", {weight, input({key, column})}));
  } else {
    draft.never_empty.insert(key.along.text);
    const std::string top = let({row}, over_keys("max", score));
    const std::string weight = let({row, key}, fill("exp({} - {})", {score, top}));
    std::string total = over_keys("sum", weight);
    if (dice.chance(20)) total = fill("({} + exp({} - {}))", {total, input({row}), top});
    if (dice.chance(25)) {
      draft.scope = along({row});
      if (dice.chance(30)) return define(draft, Kind::Integer, over_keys("argmax", score), is_let);
      return define(draft, Kind::Real, fill("{} + log({})", {top, total}), is_let);
    }
    value = fill("{} / {}", {over_keys("sum", fill("{} * {}", {weight, input({key, column})})), total});
  }
  draft.scope = along({row, column});
  define(draft, Kind::Real, value, is_let);
}

// A reduction along one axis, and a use of it on every element.
void write_normalization(Draft& draft, bool is_let) {
  Dice& dice = draft.dice;
  const Index first = open_index(draft);
  const Index second = open_index(draft);
  const bool along_rows = dice.chance(75);
  const Index& kept = along_rows ? first : second;
  const std::string over = listed({along_rows ? second : first}, true);
  const std::string x = read_new_input(draft, Kind::Real, draft.scope);
  const auto statistic = [&](const std::string& reduction, const std::string& term) {
    draft.scope = {kept};
    define(draft, Kind::Real, fill("{}[{}]({})", {reduction, over, term}), dice.chance(85));
    return fill("{}[{}]", {draft.readable.back().name, kept.name});
  };
  std::string value;
  if (dice.chance(50)) {
    const std::string weight = fill("exp({} - {})", {x, statistic("max", x)});
    value = fill("{} / {}", {weight, statistic("sum", weight)});
  } else {
    value = fill("{} * rsqrt({} + 0.01)", {x, statistic("sum", x + " * " + x)});
  }
  draft.scope = {first, second};
  if (dice.chance(50)) value = fill("{} * {}", {value, random_expression(draft, Kind::Real, 0)});
  define(draft, Kind::Real, value, is_let);
}

// The same for each group of an axis, which may have an axis on either side.
void write_group_scaling(Draft& draft, bool is_let) {
  Dice& dice = draft.dice;
  const int64_t length = draft.options.differentiable ? 2 : dice.pick<int64_t>({2, 3, 16, 24});
  const int64_t run = draft.options.differentiable ? 2 : dice.pick<int64_t>({5, 33, 40, 64});
  const std::vector<Index> members = {open_index(draft, {std::to_string(length), length}),
                                      open_index(draft, {std::to_string(run), run})};
  const Index group = open_index(draft);
  const Index batch = open_index(draft);
  const bool has_runs = dice.chance(60);
  const bool spans_batch = dice.chance(25);
  const Index whole{draft.new_name("i"),
                    {fill("{} * ({})", {members[0].along.text, group.along.text}), length * group.along.most}};
  const auto element = [&](const Index& channel) {
    return has_runs ? std::vector{batch, channel, members[1]} : std::vector{batch, channel};
  };
  const std::string x = read_new_input(draft, Kind::Real, element(whole));
  const Index member{fill("{} * {} + {}", {members[0].along.text, group.name, members[0].name})};
  const std::string term = fill("abs({}[{}])", {draft.readable.back().name, listed(element(member), false)});
  std::vector<Index> reduced(members.begin(), members.end() - (has_runs ? 0 : 1));
  if (spans_batch) reduced.insert(reduced.begin(), batch);
  draft.scope = spans_batch ? std::vector{group} : std::vector{batch, group};
  define(draft, Kind::Real, fill("{}[{}]({})", {dice.pick({"sum", "max"}), listed(reduced, true), term}),
         dice.chance(60));
  draft.scope.back().name = whole.name + " / " + members[0].along.text;
  const std::string scale = fill("{}[{}]", {draft.readable.back().name, listed(draft.scope, false)});
  draft.scope = element(whole);
  define(draft, Kind::Real, fill("{} / ({} + 0.5) * {}", {x, scale, random_expression(draft, Kind::Real, 0)}), is_let);
}

void write_running_sum(Draft& draft, bool is_let) {
  Dice& dice = draft.dice;
  const int64_t length = draft.options.differentiable ? 3 : dice.pick<int64_t>({128, 131, 200});
  const Index along = open_index(draft, {std::to_string(length), length});
  const Index summed = open_index(draft, along.along);
  const std::vector<Index> others(dice.below(2), open_index(draft));
  std::vector<Index> indices = others;
  const auto place = indices.insert(dice.chance(50) ? indices.begin() : indices.end(), summed);
  const bool is_suffix = dice.chance(25);
  if (is_suffix) place->name += " + " + along.name;
  const std::string x = read_new_input(draft, Kind::Real, indices);
  const std::string edge = along.name + dice.pick({"", " + 1", " + 1", " - 2"});
  const std::string value =
      is_suffix         ? fill("sum[{} < {} - ({})]({})", {summed.name, along.along.text, edge, x})
      : dice.chance(50) ? fill("sum[{} < {}]({})", {summed.name, edge, x})
                        : fill("sum[{}](where({} {} {}, {}, 0.0))",
                               {listed({summed}, true), summed.name, dice.pick({"<", "<=", ">", ">="}), edge, x});
  *place = along;
  draft.scope = indices;
  define(draft, Kind::Real, value, is_let);
}

void write_scatter(Draft& draft) {
  Dice& dice = draft.dice;
  const Index source = open_index(draft);
  std::vector<Index> target = {{"", dice.chance(50) ? Dimension{"4", 4} : random_dimension(draft)}};
  if (dice.chance(65)) target.insert(dice.chance(80) ? target.end() : target.begin(), open_index(draft));
  Index& scattered = target[target[0].name.empty() ? 0 : 1];
  scattered.name = dice.chance(75)
                       ? read_new_input(draft, Kind::Integer, dice.chance(80) ? std::vector{source} : draft.scope,
                                        dice.pick({"i32", "i64"}))
                       : source.name + dice.pick({" / 3", " % 4", " * 2", " + 1"});
  const Kind kind = random_kind(draft);
  const std::string value = random_expression(draft, kind, static_cast<int>(dice.below(3)));
  const DraftTensor tensor = declare_result(draft, kind, target, dice.chance(25));
  const std::string element = fill("{}[{}]", {tensor.name, listed(target, false)});
  std::string store = fill(kind == Kind::Boolean || dice.chance(20) ? "= {}" : "+= {}", {value});
  if (kind != Kind::Boolean && !draft.options.differentiable && dice.chance(10)) {
    store = fill("= max({}, {})", {element, value});
  }
  draft.statements.push_back(fill("for {}: {} {}", {listed(draft.scope, true), element, store}));
  draft.readable.push_back(tensor);
}

void write_recurrence(Draft& draft) {
  Dice& dice = draft.dice;
  open_index(draft);
  if (dice.chance(55)) open_index(draft);
  const Kind kind = dice.chance(80) ? Kind::Real : Kind::Integer;
  const DraftTensor tensor = declare_result(draft, kind, draft.scope, dice.chance(50));
  const size_t axis = dice.below(static_cast<int64_t>(draft.scope.size()));
  const auto element = [&](const std::string& shift) {
    std::vector<Index> at = draft.scope;
    at[axis].name += shift;
    return fill("{}[{}]", {tensor.name, listed(at, false)});
  };
  const std::string earlier =
      element(dice.chance(30) ? " - " + read_new_input(draft, Kind::Integer, {draft.scope[axis]}, "i32")
                              : dice.pick({" - 1", " - 1", " - 1", " - 3", " + 1"}));
  const std::string fresh = random_expression(draft, kind, static_cast<int>(dice.below(2)));
  std::string store;
  switch (dice.below(kind == Kind::Real ? 7 : 3)) {
    case 0: store = fill("= {} + {}", {earlier, fresh}); break;
    case 1: store = fill("= max({}, {})", {earlier, fresh}); break;
    case 2: store = fill("+= {} / 2 + {}", {earlier, fresh}); break;
    case 3: store = fill("= tanh({}) * 0.5 + {}", {earlier, fresh}); break;
    case 4: store = fill("= 0.5 * {} + 0.25 * {} + {}", {earlier, element(" - 2"), fresh}); break;
    case 5: store = fill("= 0.5 * ({} + {}) + {}", {element(""), earlier, fresh}); break;
    default: store = fill("= sigmoid({}) * {} + {}", {random_expression(draft, kind, 0), earlier, fresh});
  }
  draft.statements.push_back(fill("for {}: {} {}", {listed(draft.scope, true), element(""), store}));
  draft.readable.push_back(tensor);
}

void write_statement(Draft& draft, bool is_last) {
  draft.scope.clear();
  const bool is_let = !is_last && draft.dice.chance(70);
  if (draft.options.has_products_alone)
    return draft.dice.chance(50) ? write_contraction(draft, is_let) : write_chained_products(draft, is_let);
  const int64_t choice = draft.dice.below(draft.options.differentiable ? 20 : 22);
  if (choice < 10) return write_definition(draft, is_let);
  if (choice < 13) return write_contraction(draft, is_let);
  if (choice < 15) return write_normalization(draft, is_let);
  if (choice < 17) return write_scatter(draft);
  if (choice < 18) return write_update_in_place(draft);
  if (choice < 19) return write_group_scaling(draft, is_let);
  if (choice < 20) return write_running_sum(draft, is_let);
  write_recurrence(draft);
}

void choose_sizes(Draft& draft) {
  Dice& dice = draft.dice;
  const bool are_aligned = dice.chance(35);
  for (const char* name : {"m", "n", "k"}) {
    int64_t most = are_aligned ? dice.pick<int64_t>({8, 16, 32, 40, 64, 64, 72, 128, 136, 256})
                               : dice.pick<int64_t>({1, 2, 3, 5, 7, 13, 17, 31, 33, 48, 65, 100, 129, 257});
    if (dice.chance(8)) most = are_aligned ? dice.pick<int64_t>({1024, 4096}) : dice.pick<int64_t>({1001, 4099});
    if (draft.options.has_products_alone) most = dice.pick<int64_t>({8, 64, 77, 128, 136, 200, 256, 328});
    draft.sizes.push_back({name, draft.options.differentiable ? 2 + dice.below(4) : most});
  }
}

}  // namespace

std::string write_operator(Draft& draft) {
  choose_sizes(draft);
  const CaseOptions& options = draft.options;
  for (int left = options.has_products_alone ? 1 : draft.dice.pick<int>({1, 1, 1, 2, 2, 3, 4}); left > 0; --left)
    write_statement(draft, left == 1);
  for (const Dimension& size : draft.sizes) {
    // "2 * n" is empty where "n" is.
    const auto mentions = [&](const std::string& text) { return text.find(size.text) != std::string::npos; };
    if (std::ranges::any_of(draft.never_empty, mentions)) draft.never_empty.insert(size.text);
    if (draft.used_sizes.contains(size.text) && !draft.declared_sizes.contains(size.text)) {
      draft.inputs.push_back(fill("gives_{}: const u8[{}]", {size.text, size.text}));
    }
  }
  return fmt::format("op random<T = {}>({})\n    -> ({}) {{\n  {}\n}}\n",
                     options.differentiable       ? "f64"
                     : options.has_products_alone ? draft.dice.pick({"f16", "bf16"})
                                                  : draft.dice.pick({"f16", "f16", "bf16", "f32", "f32", "f64"}),
                     fmt::join(draft.inputs, ", "), fmt::join(draft.outputs, ", "),
                     fmt::join(draft.statements, "\n  "));
}

}  // namespace tilewright::test_support
