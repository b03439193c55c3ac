#include "compiler/model/draft.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/sequential_loop.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kMaxFactorDepth = 6;
constexpr int kMaxExactDepth = 6;
// Of a prepared value that is larger than what it is made from.
constexpr double kMaxTableBytes = 256 << 20;

void add_factors(const Expr& term, std::vector<Expr>& factors, int depth = 0) {
  const Op op = depth < kMaxFactorDepth ? term->op : Op::Read;
  if (op == Op::Mul) {
    for (const Expr& operand : term->operands) add_factors(operand, factors, depth + 1);
  } else if (op == Op::Div || op == Op::Tf32 || (op == Op::Cast && term->operands[0]->op == Op::Mul && depth == 0)) {
    add_factors(term->operands[0], factors, depth + 1);
  } else if (op == Op::Where && planning::is_number(term->operands[2], 0)) {
    add_factors(term->operands[1], factors, depth + 1);
  } else {
    factors.push_back(term);
  }
}

std::optional<Product> as_product(const Expr& expr) {
  Product product{expr};
  Expr term = expr;
  for (; term->op == Op::Sum; term = Expr(term->term())) product.depth.push_back({term->id, term->extent()});
  if (product.depth.empty()) return std::nullopt;
  add_factors(term, product.factors);
  std::erase_if(product.factors, [&](const Expr& factor) {
    return loops_used(factor, product.depth).empty() || !planning::has_read(factor);
  });
  const bool differ = std::ranges::any_of(
      product.factors, [&](const Expr& factor) { return factor->free_indices != product.factors[0]->free_indices; });
  return differ ? std::optional(product) : std::nullopt;
}

}  // namespace

Draft::Draft(const Problem& problem)
    : program(problem, true), largest(program.largest_sizes()), statements(problem.op.statements) {
  for (SizeRange& range : program.sizes) {
    smallest.push_back(range.min);
    if (!range.is_fixed()) range = {0, plan::kMaxExtent};
  }
  for (ir::Statement& statement : statements)
    transform(statement, [&](const Expr& root) { return program.with_fixed_sizes(root); });
}

double Draft::elements_at(int tensor, const SizePoint& sizes) const {
  double count = 1;
  for (const Expr& extent : this->tensor(tensor).shape)
    count *= static_cast<double>(std::max<int64_t>(ir::try_evaluate_size(extent, sizes).value_or(INT64_MAX), 0));
  return count;
}

Expr Draft::add_let(const std::string& name, ElementType type, const std::vector<ir::Loop>& over, const Expr& value) {
  const std::vector<ir::Loop> loops = program.loops_over(extents_of(over));
  std::map<int, Expr> renamed;
  for (size_t i = 0; i < over.size(); ++i) renamed[over[i].index] = ir::index(loops[i].index);
  const int let = program.add_temporary(name, type, extents_of(over));
  statements.push_back(program.define(let, loops, ir::substitute(value, renamed)));
  return program.read(let, indices_of(over));
}

std::optional<Product> first_product(const Expr& value) {
  std::optional<Product> found;
  ir::replace_outermost(value, [&](const Expr& expr) -> Expr {
    if (!found) found = as_product(expr);
    return found || !ir::has_reduction(expr) ? expr : nullptr;
  });
  return found;
}

Flow::Flow(const Draft& draft)
    : readers(draft.program.tensor_count()),
      first_writes(readers.size(), -1),
      definitions(readers.size(), -1),
      constants(readers.size()) {
  for (int i = 0; i < std::ssize(draft.statements); ++i) {
    const ir::Statement& statement = draft.statements[i];
    for (int source : sources.emplace_back(draft.program.owners_read(statement))) readers[source].push_back(i);
    products.push_back(first_product(statement.value));
    const bool is_first = first_writes[statement.target] < 0;
    const bool defines_let =
        statement.kind == ir::Statement::Kind::Define && draft.tensor(statement.target).role == ir::Role::Let;
    definitions[statement.target] = is_first && defines_let ? i : -1;
    if (is_first) first_writes[statement.target] = i;
  }

  const auto has_fixed_shape = [&](int tensor) { return std::ranges::none_of(draft.tensor(tensor).shape, has_size); };
  for (int id = 0; id < std::ssize(constants); ++id)
    constants[id] = draft.tensor(id).role == ir::Role::Const && has_fixed_shape(id);
  // Without weights there is no binding to prepare at.
  if (std::ranges::count(constants, true) == 0) return;
  for (size_t i = 0; i < draft.statements.size(); ++i) {
    const int target = draft.statements[i].target;
    double read_bytes = 0;
    for (int source : sources[i]) read_bytes += draft.bytes(source);
    constants[target] = is_value(target) && has_fixed_shape(target) && is_constant(draft.statements[i].value) &&
                        draft.bytes(target) <= std::max(kMaxTableBytes, 4 * read_bytes);
  }
}

bool Flow::is_constant(const Expr& expr) const {
  return !ir::any_node(expr, [&](const Expr& part) {
    if (part->op == Op::Read) return part->id >= std::ssize(constants) || !constants[part->id];
    return part->op == Op::Size || part->op == Op::Scalar;
  });
}

bool Flow::has_weights(const Product& product) const {
  return std::ranges::any_of(product.factors, [&](const Expr& factor) {
    return factor->op == Op::Read ? constants[factor->id] : is_constant(factor);
  });
}

ElementType exact_type(const Draft& draft, const Expr& expr, int depth) {
  if (expr->op == Op::Cast) return expr->cast_type;
  // A store would saturate the infinities that only this narrow type can be given.
  if (expr->op == Op::Read)
    return draft.tensor(expr->id).type == ElementType::F8E5M2 ? expr->type : draft.tensor(expr->id).type;
  const bool picks = expr->op == Op::Where || expr->op == Op::Min || expr->op == Op::Max || expr->op == Op::Neg ||
                     expr->op == Op::MaxOver || expr->op == Op::MinOver;
  if (!picks || depth == kMaxExactDepth) return expr->type;
  std::set<ElementType> types;
  for (const Expr& operand : expr->operands) {
    const bool fits_all =
        operand->op == Op::Real &&
        (std::isinf(operand->real) || (std::abs(operand->real) <= 256 && std::trunc(operand->real) == operand->real));
    if (is_float(operand->type) && !fits_all) types.insert(exact_type(draft, operand, depth + 1));
  }
  return types.size() == 1 && is_half(*types.begin()) ? *types.begin() : expr->type;
}

bool is_unit(const Expr& extent) { return planning::is_number(extent, 1); }

bool has_size(const Expr& root) {
  return ir::any_node(root, [](const Expr& expr) { return expr->op == Op::Size; });
}

const ir::Loop* loop_of(const std::vector<ir::Loop>& loops, const Expr& expr) {
  const auto found = std::ranges::find_if(loops, [&](const ir::Loop& loop) { return is_index(expr, loop.index); });
  return found == loops.end() ? nullptr : &*found;
}

Expr joined_index(const Expr& outer, const Expr& inner, const Expr& extent) {
  const int64_t length = planning::constant_of(extent).value_or(0);
  if (length <= 0 || inner->op != Op::Mod || !ir::equal(inner->operands[1], extent)) return nullptr;
  const Expr& whole = inner->operands[0];
  const int64_t divisor = whole->op == Op::Div ? planning::constant_of(whole->operands[1]).value_or(0) : 0;
  const bool divides_twice =
      divisor > 0 && divisor <= plan::kMaxExtent && ir::equal(outer, whole->operands[0] / (divisor * length));
  return divides_twice || ir::equal(outer, whole / length) ? whole : nullptr;
}

bool is_elementwise(const Draft& draft, const Expr& read, const std::vector<ir::Loop>& loops) {
  const std::vector<Expr>& shape = draft.tensor(read->id).shape;
  std::set<int> walked;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (is_unit(shape[axis]) && planning::is_number(read->operands[axis], 0)) continue;
    const ir::Loop* loop = loop_of(loops, read->operands[axis]);
    if (!loop || !planning::same_value(loop->extent, shape[axis]) || !walked.insert(loop->index).second) return false;
  }
  return std::ranges::all_of(loops,
                             [&](const ir::Loop& loop) { return is_unit(loop.extent) || walked.contains(loop.index); });
}

bool is_placed_store(const ir::Statement& statement) {
  return statement.kind == ir::Statement::Kind::Assign && !reads_tensor(statement, statement.target) &&
         std::ranges::none_of(statement.expressions(), ir::has_reduction) &&
         std::ranges::all_of(extents_of(planning::classify_loops(statement).ordered), is_unit);
}

}  // namespace tilewright::model
