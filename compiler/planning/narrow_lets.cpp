#include "compiler/planning/narrow_lets.h"

#include <algorithm>

#include "compiler/ir/lines.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/factors.h"
#include "compiler/planning/inline_crops.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/product_forms.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kHalvesInVector = 8;
constexpr std::string_view kNarrowedSuffix = "_rounded";
constexpr const char* kNarrowedOperand = "rounded_operand";

// The statements of the lets that are defined once and never changed.
class LetDefinitions {
 public:
  LetDefinitions(const Program& program, const ir::Statements& statements) {
    for (const ir::Statement& statement : statements) {
      const bool defines =
          statement.kind == ir::Statement::Kind::Define && program.tensor(statement.target).role == ir::Role::Let;
      if (!by_let_.emplace(statement.target, defines ? &statement : nullptr).second)
        by_let_[statement.target] = nullptr;
    }
  }

  const ir::Statement* of(int let) const { return by_let_.contains(let) ? by_let_.at(let) : nullptr; }
  const ir::Statement* read_by(const Expr& expr) const { return is_read(expr) ? of(expr->id) : nullptr; }

 private:
  std::map<int, const ir::Statement*> by_let_;
};

// Like `half_type_of`, through lets.
std::optional<ElementType> exact_half_type(const Program& program, const LetDefinitions& lets, const Expr& expr) {
  if (expr->op == Op::Where && is_number(expr->operands[2], 0))
    return exact_half_type(program, lets, expr->operands[1]);
  if (const auto type = half_type_of(program, expr)) return type;
  const ir::Statement* definition = lets.read_by(expr);
  return definition ? exact_half_type(program, lets, definition->value) : std::nullopt;
}

// A place where a value may be read in 16 bits.
struct RoundedUse {
  size_t statement;
  Expr term;     // Of a sum.
  Expr operand;  // One of its two factors, or for a plain sum all of it.
  ElementType type;
  std::vector<ir::Loop> loops;  // The statement's and the sums'.

  bool is_in_product() const { return operand != term; }
};

void add_rounded_uses(const Program& program, const LetDefinitions& lets, const ir::Statement& statement,
                      size_t position, std::vector<RoundedUse>& uses) {
  for (const Expr& sum : ir::outermost(statement.value, [](const Expr& expr) { return ir::is_reduction(expr->op); })) {
    std::vector<ir::Loop> loops = statement.loops;
    Expr term = sum;
    for (; term->op == Op::Sum; term = Expr(term->term())) loops.push_back({term->id, term->extent()});
    if (term->type != ElementType::F32) continue;
    // The gradient of a bias, which is rounded no less.
    if (const ElementType kept = program.tensor(statement.target).type;
        sum == statement.value && lets.read_by(term) && is_half(kept)) {
      uses.push_back({position, term, term, kept, loops});
    }
    while (term->op == Op::Where && is_number(term->operands[2], 0)) term = Expr(term->operands[1]);
    if (term->op != Op::Mul || has_reduction(term)) continue;
    const auto has_own_side = [&](int side) {
      return std::ranges::any_of(loops_used(term->operands[side], statement.loops), [&](const ir::Loop& row) {
        return !ir::uses_index(term->operands[1 - side], row.index);
      });
    };
    for (int side = 0; side < 2 && has_own_side(0) && has_own_side(1); ++side) {
      auto type = exact_half_type(program, lets, term->operands[1 - side]);
      if (!type) type = exact_half_type(program, lets, term->operands[side]);
      const Expr& operand = term->operands[side];
      const bool casts_let =
          operand->op == Op::Cast && operand->cast_type == type && lets.read_by(operand->operands[0]);
      if (type) uses.push_back({position, term, casts_let ? operand->operands[0] : operand, *type, loops});
    }
  }
}

bool has_plain_indices(const Expr& read) {
  return std::ranges::all_of(read->operands, [](const Expr& at) { return at->op == Op::Index; });
}

// A value that might be stored in 16 bits.
struct Narrowing {
  ElementType type;
  std::vector<RoundedUse> uses;
  int let = -1;                 // None for an operand that is written out.
  bool is_exact = false;        // The let is a cast to `type`.
  bool has_wide_reads = false;  // Others than `uses` read the let, and need all of its bits.
  std::vector<ir::Loop> loops;  // Of an operand that is written out.
};

// The operand's loops, in the order of a let that it reads with all of them.
std::optional<std::vector<ir::Loop>> loops_of_formula(const LetDefinitions& lets, const RoundedUse& use) {
  for (const Expr& read : ir::outermost(use.operand, is_read)) {
    if (!lets.read_by(read) || !has_plain_indices(read) || read->free_indices != use.operand->free_indices ||
        read->free_indices.size() != read->operands.size()) {
      continue;
    }
    std::vector<ir::Loop> loops;
    for (const Expr& at : read->operands) loops.push_back(*std::ranges::find(use.loops, at->id, &ir::Loop::index));
    if (same_values(extents_of(loops), extents_of(lets.read_by(read)->loops))) return loops;
  }
  return std::nullopt;
}

Expr with_operand(const Expr& root, const RoundedUse& use, const Expr& operand) {
  return ir::replace_outermost(root, [&](const Expr& expr) -> Expr {
    if (expr->op != Op::Sum) return nullptr;
    return ir::replace_outermost(expr, [&](const Expr& part) -> Expr {
      if (!ir::equal(part, use.term)) return nullptr;
      return ir::replace_outermost(part, [&](const Expr& e) { return ir::equal(e, use.operand) ? operand : nullptr; });
    });
  });
}

// Whether a statement reads the let at any other place than `uses`.
bool reads_elsewhere(ir::Statement statement, size_t position, const Narrowing& value) {
  for (const RoundedUse& use : value.uses) {
    if (use.statement == position) statement.value = with_operand(statement.value, use, ir::real(1, ElementType::F32));
  }
  return ir::reads_tensor(statement, value.let);
}

std::vector<Narrowing> find_narrowings(const Program& program, const ir::Statements& statements) {
  const LetDefinitions lets(program, statements);
  std::vector<RoundedUse> uses;
  std::map<int, std::vector<size_t>> readers;
  for (size_t i = 0; i < statements.size(); ++i) {
    if (statements[i].kind == ir::Statement::Kind::Define) add_rounded_uses(program, lets, statements[i], i, uses);
    for (int source : program.owners_read(statements[i])) readers[source].push_back(i);
  }
  std::vector<Narrowing> found;
  for (const ir::Statement& statement : statements) {
    const int let = statement.target;
    if (!lets.of(let) || program.tensor(let).type != ElementType::F32) continue;
    const auto is_its = [&](const RoundedUse& use) { return is_read_of(use.operand, let); };
    const auto first = std::ranges::find_if(uses, [&](const auto& use) { return is_its(use) && use.is_in_product(); });
    const bool is_exact = statement.value->op == Op::Cast && is_half(statement.value->cast_type);
    if (!is_exact && first == uses.end()) continue;
    Narrowing value{is_exact ? statement.value->cast_type : first->type, {}, let, is_exact};
    std::ranges::copy_if(uses, std::back_inserter(value.uses),
                         [&](const RoundedUse& use) { return is_its(use) && use.type == value.type; });
    value.has_wide_reads = !is_exact && std::ranges::any_of(readers[let], [&](size_t i) {
      return reads_elsewhere(statements[i], i, value);
    });
    found.push_back(std::move(value));
  }
  for (const RoundedUse& use : uses) {
    if (is_read(use.operand) || half_type_of(program, use.operand).value_or(use.type) != use.type) continue;
    if (const auto loops = loops_of_formula(lets, use)) found.push_back({use.type, {use}, -1, false, false, *loops});
  }
  return found;
}

int add_narrowed(Program& program, const Narrowing& value) {
  const std::string name = value.let < 0 || value.has_wide_reads ? kNarrowedOperand : narrowed_name(program, value.let);
  const std::vector<Expr> shape = value.let < 0 ? extents_of(value.loops) : program.tensor(value.let).shape;
  const bool is_aligned = shape.empty() || constant_of(shape.back()).value_or(1) % kHalvesInVector == 0;
  return program.add_temporary(name, value.type, shape, Place::Workspace,
                               is_aligned || value.uses.empty() ? 1 : kHalvesInVector);
}

// Gives the let that now holds each value.
std::vector<int> apply_narrowings(Program& program, ir::Statements& statements, const std::vector<Narrowing>& values) {
  std::vector<int> narrowed;
  std::map<int, int> replaced;
  std::multimap<size_t, ir::Statement> added;  // By the statement that each goes before.
  for (const Narrowing& value : values) {
    const int let = narrowed.emplace_back(add_narrowed(program, value));
    const bool is_formula = value.let < 0;
    if (!is_formula && !value.has_wide_reads) {
      replaced[value.let] = let;
      continue;
    }
    const std::vector<ir::Loop> loops = program.loops_over(program.tensor(let).shape);
    std::map<int, Expr> renamed;
    for (size_t i = 0; i < value.loops.size(); ++i) renamed[value.loops[i].index] = ir::index(loops[i].index);
    const Expr element =
        is_formula ? ir::substitute(value.uses[0].operand, renamed) : program.read(value.let, indices_of(loops));
    added.emplace(value.uses[0].statement, program.define(let, loops, element));
    for (const RoundedUse& use : value.uses) {
      Expr& root = statements[use.statement].value;
      const Expr read = program.read(let, is_formula ? indices_of(value.loops) : use.operand->operands);
      root = with_operand(root, use, ir::on_line(read, ir::line_of(root)));
    }
  }
  for (auto next = added.rbegin(); next != added.rend(); ++next)
    statements.insert(statements.begin() + static_cast<ptrdiff_t>(next->first), next->second);
  for (ir::Statement& statement : statements) {
    if (replaced.contains(statement.target)) statement.target = replaced.at(statement.target);
    for (int source : program.owners_read(statement)) {
      if (!replaced.contains(source)) continue;
      transform(statement, [&](const Expr& root) {
        return ir::on_line(program.redirect(root, source, replaced.at(source)), ir::line_of(root));
      });
    }
    statement.value = ir::rewrite(statement.value, [&](const Expr& expr) {
      const bool rounds_again = expr->op == Op::Cast && is_read(expr->operands[0]) &&
                                is_narrowed(program, expr->operands[0]->id) &&
                                program.tensor(expr->operands[0]->id).type == expr->cast_type;
      return rounds_again ? expr->operands[0] : expr;
    });
  }
  return narrowed;
}

// Whether all that keeps `value` from being a plain read is factors, which may leave the sum, or a mask of indices,
// by which a product skips tiles.
bool is_all_but_stored(const Expr& value) {
  if (value->op == Op::Cast) return is_read(value->operands[0]);
  if (value->op == Op::Where) {
    return is_number(value->operands[2], 0) && !has_read(value->operands[0]) && is_all_but_stored(value->operands[1]);
  }
  std::vector<Expr> factors = factors_of(value);
  if (factors.size() == 1) return is_read(value);
  std::erase_if(factors, [&](const Expr& factor) { return factor->free_indices != value->free_indices; });
  return factors.empty() || (factors.size() == 1 && is_all_but_stored(factors[0]));
}

// Judges the values by what they become once all else is inlined.
class NarrowingTrial {
 public:
  NarrowingTrial(const Program& program, const ir::Statements& statements, const std::vector<Narrowing>& values)
      : program_(program), statements_(statements) {
    ir::Statements untouched = statements;
    inline_definitions(program, untouched);
    inline_crops(program, untouched);
    for (const ir::Statement& statement : untouched) {
      const auto multiplies = [&](const Expr& expr) {
        return expr->op == Op::Sum && is_product(program, expr, statement.loops);
      };
      const auto reductions = ir::outermost(statement.value, [](const Expr& e) { return ir::is_reduction(e->op); });
      if (!reductions.empty()) reduced_[statement.target] = std::ranges::any_of(reductions, multiplies);
    }
    lets_ = apply_narrowings(program_, statements_, values);
    inline_definitions(program_, statements_);
  }

  // The values must be asked about in their order.
  bool gains(size_t number, const Narrowing& value, const LetDefinitions& definitions) {
    const int let = lets_[number];
    const ir::Statement* definition = definitions.of(let);
    if (!definition) return false;
    if (!value.has_wide_reads && reduced_.contains(value.let)) reduced_[let] = reduced_.at(value.let);
    const Origin origin = origin_of(*definition);
    if (origin.is_elementwise) reduced_[let] = origin.is_product;
    const Expr& formula = definition->value;
    // A softmax is left for sweeps.
    const auto is_weight = [&](const Expr& expr) {
      return expr->op == Op::Exp && (expr->operands[0]->op == Op::Sub || origin.uses_totals);
    };
    const auto holds_weights = [&](const Expr& expr) {
      const ir::Statement* source = definitions.read_by(expr);
      return is_weight(expr) ||
             (source && expr->operands.size() == definition->loops.size() && ir::any_node(source->value, is_weight));
    };
    if (origin.is_elementwise && ir::any_node(formula, holds_weights)) return false;
    if (is_read(formula) && is_half(program_.tensor(formula->id).type)) return false;
    const auto products = std::ranges::count_if(value.uses, &RoundedUse::is_in_product);
    if (origin.is_elementwise) return products > 0 || (origin.is_product && is_read_across(let));
    // Windows are copied to another order in any case, and codes are unpacked in registers.
    const auto has_windows = [](const RoundedUse& use) {
      return is_read(use.operand) && !has_plain_indices(use.operand);
    };
    const auto is_code = [&](const Expr& expr) {
      return is_read(expr) && (expr->type == ElementType::I64 || is_narrow_float(program_.tensor(expr->id).type));
    };
    return products > (origin.uses_totals ? 0 : 1) && !is_all_but_stored(formula) &&
           std::ranges::none_of(value.uses, has_windows) && !ir::any_node(formula, is_code) &&
           !has_reduction(formula) && !expands(*definition);
  }

  LetDefinitions definitions() const { return {program_, statements_}; }

 private:
  struct Origin {
    bool is_elementwise = false;  // Each element follows from one result of a reduction.
    bool is_product = false;      // That reduction is a product.
    bool uses_totals = false;     // It reads the results of reductions along some of its axes.
  };

  Origin origin_of(const ir::Statement& definition) const {
    if (reduced_.contains(definition.target)) return {true, reduced_.at(definition.target)};
    Origin origin;
    for (const Expr& read : ir::outermost(definition.value, is_read)) {
      if (!reduced_.contains(read->id) || !has_plain_indices(read)) continue;
      if (read->operands.size() < definition.loops.size()) origin.uses_totals = true;
      if (same_values(read->operands, definition.indices) &&
          same_values(program_.tensor(read->id).shape, extents_of(definition.loops))) {
        origin.is_elementwise = true;
        origin.is_product = origin.is_product || reduced_.at(read->id);
      }
    }
    return origin;
  }

  // Whether the launch that computes it cannot also hold all of its readers.
  bool is_read_across(int let) const {
    return std::ranges::any_of(statements_, [&](const ir::Statement& reader) {
      return std::ranges::any_of(reads_of(reader, let), [&](const Expr& read) {
        return !same_values(read->operands, indices_of(reader.loops));
      });
    });
  }

  // As an outer product does, which threads can evaluate without storing it.
  bool expands(const ir::Statement& definition) const {
    constexpr double kMostGrowth = 4;
    Bounds bounds(program_);
    double read = 0;
    for (int source : program_.owners_read(definition)) read += bounds.most(program_.tensor(source).shape);
    return bounds.most(extents_of(definition.loops)) > kMostGrowth * read;
  }

  Program program_;
  ir::Statements statements_;
  std::vector<int> lets_;
  // The results of reductions, and the values that their launches can store, with whether those are products.
  std::map<int, bool> reduced_;
};

}  // namespace

void narrow_lets(Program& program, ir::Statements& statements) {
  if (program.target.is_host() || !program.dense) return;
  const std::vector<Narrowing> values = find_narrowings(program, statements);
  if (values.empty()) return;
  NarrowingTrial trial(program, statements, values);
  const LetDefinitions definitions = trial.definitions();
  std::vector<Narrowing> chosen;
  for (size_t i = 0; i < values.size(); ++i) {
    if (trial.gains(i, values[i], definitions)) chosen.push_back(values[i]);
  }
  apply_narrowings(program, statements, chosen);
}

std::string narrowed_name(const Program& program, int let) {
  const bool is_named = let < std::ssize(program.source().tensors);
  return is_named ? program.tensor(let).name + std::string(kNarrowedSuffix) : kNarrowedOperand;
}

std::optional<int> let_rounded_in(const Program& program, int tensor) {
  const std::vector<ir::Tensor>& named = program.source().tensors;
  const std::string& name = program.tensor(tensor).name;
  if (!is_narrowed(program, tensor) || name == kNarrowedOperand) return std::nullopt;
  // A later pass may give the name to a copy in another form.
  for (int earlier = 0; earlier < tensor; ++earlier) {
    if (program.tensor(earlier).name == name) return std::nullopt;
  }
  const std::string own = name.substr(0, name.size() - kNarrowedSuffix.size());
  if (std::ranges::count(named, own, &ir::Tensor::name) != 1) return std::nullopt;
  return static_cast<int>(std::ranges::find(named, own, &ir::Tensor::name) - named.begin());
}

bool is_narrowed(const Program& program, int tensor) {
  const std::string& name = program.tensor(tensor).name;
  return program.owner(tensor) >= std::ssize(program.source().tensors) && is_half(program.tensor(tensor).type) &&
         (name.ends_with(kNarrowedSuffix) || name == kNarrowedOperand);
}

}  // namespace tilewright::planning
