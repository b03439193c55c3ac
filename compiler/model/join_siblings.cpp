#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/lines.h"
#include "compiler/model/passes.h"
#include "compiler/planning/algebra.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;

// In statements. The next layer's products of a shared operand are no siblings, or no two layers would be equal.
constexpr int kSiblingDistance = 12;
constexpr int64_t kColumnMultiple = 8;  // Keeps each sibling's results aligned.

// A product whose last loop walks nothing but one axis of some constants.
struct Sibling {
  int position = 0;
  int64_t columns = 0;
  std::vector<Expr> weights;  // The reads that use that loop.
  Expr pattern;               // Its value, with indices and weights numbered as in any sibling's.
  double bytes = 0;
};

size_t column_axis(const Expr& read, int column) {
  return std::ranges::find_if(read->operands, [&](const Expr& at) { return is_index(at, column); }) -
         read->operands.begin();
}

std::optional<Sibling> as_sibling(const Draft& draft, const Flow& flow, int position) {
  const ir::Statement& statement = draft.statements[position];
  const int target = statement.target;
  if (!flow.products[position] || !flow.is_value(target) || flow.constants[target] || statement.loops.empty() ||
      !std::ranges::all_of(flow.sources[position], [&](int source) { return flow.is_settled(source); })) {
    return std::nullopt;
  }
  // What follows element by element is better left in the product's own launch.
  for (int reader : flow.readers[target]) {
    const ir::Statement& next = draft.statements[reader];
    const auto is_own_element = [&](const Expr& read) { return is_elementwise(draft, read, next.loops); };
    if (next.kind == ir::Statement::Kind::Define && !has_reduction(next.value) &&
        std::ranges::all_of(reads_of(next, target), is_own_element)) {
      return std::nullopt;
    }
  }

  const ir::Loop& column = statement.loops.back();
  Sibling sibling{position, planning::constant_of(column.extent).value_or(0)};
  if (sibling.columns == 0 || sibling.columns % kColumnMultiple != 0) return std::nullopt;
  sibling.pattern = ir::rewrite(statement.value, [&](const Expr& expr) {
    ir::Node node = *expr;
    if (ir::is_reduction(expr->op)) {
      node.id = -plan::kMaxRank - 1 - expr->reduction_depth;
      node.operands[1] = ir::substitute(expr->term(), {{expr->id, ir::index(node.id)}});
    } else if (expr->op == Op::Read && flow.constants[expr->id]) {
      const ir::Tensor& tensor = draft.tensor(expr->id);
      const size_t axis = column_axis(expr, column.index);
      if (axis == tensor.shape.size() || !ir::equal(tensor.shape[axis], column.extent) ||
          tensor.type == ElementType::F8E5M2) {
        return expr;
      }
      sibling.weights.push_back(expr);
      sibling.bytes += draft.bytes(expr->id);
      // The operands stand for the weight's type and the rest of its shape too.
      node.id = -static_cast<int>(sibling.weights.size());
      node.cast_type = tensor.type;
      node.operands.insert(node.operands.end(), tensor.shape.begin(), tensor.shape.end());
      node.operands[axis] = node.operands[tensor.shape.size() + axis] = ir::integer(-1);
    }
    return ir::make(std::move(node));
  });
  if (ir::uses_index(sibling.pattern, column.index) || sibling.weights.empty()) return std::nullopt;
  std::map<int, Expr> rows;
  for (int axis = 0; axis < std::ssize(statement.loops); ++axis)
    rows[statement.loops[axis].index] = ir::index(-1 - axis);
  sibling.pattern = ir::substitute(sibling.pattern, rows);
  return sibling;
}

bool are_alike(const Draft& draft, const Sibling& a, const Sibling& b) {
  const ir::Tensor& first = draft.tensor(draft.statements[a.position].target);
  const ir::Tensor& second = draft.tensor(draft.statements[b.position].target);
  return first.type == second.type && ir::equal(a.pattern, b.pattern) &&
         planning::same_values({first.shape.begin(), first.shape.end() - 1},
                               {second.shape.begin(), second.shape.end() - 1});
}

bool is_worth_joining(const std::vector<Sibling>& family) {
  double bytes = 0;
  for (const Sibling& sibling : family) bytes += sibling.bytes;
  return family.size() > 1 && bytes <= kMaxCopiedWeightBytes;
}

// Appends the joined weights and their product, and makes each member of `statements` a view of that.
void join(Draft& draft, ir::Statements& statements, const std::vector<Sibling>& family) {
  ir::Statement product = statements[family[0].position];
  const int column = product.loops.back().index;
  int64_t columns = 0;
  for (const Sibling& sibling : family) columns += sibling.columns;

  for (size_t which = 0; which < family[0].weights.size(); ++which) {
    const Expr& first = family[0].weights[which];
    const ir::Tensor weight = draft.tensor(first->id);
    const size_t axis = column_axis(first, column);
    std::vector<ir::Loop> loops = draft.program.loops_over(weight.shape);
    loops[axis].extent = ir::integer(columns);
    const Expr at = ir::index(loops[axis].index);
    Expr element;
    int64_t end = columns;
    for (auto sibling = family.rbegin(); sibling != family.rend(); end -= sibling++->columns) {
      std::vector<Expr> indices = indices_of(loops);
      indices[axis] = at - (end - sibling->columns);
      const Expr part = draft.program.read(sibling->weights[which]->id, indices);
      element = element ? planning::choose(planning::less(at, ir::integer(end)), part, element) : part;
    }
    const int let =
        draft.add_let(weight.name, weight.type, loops, ir::on_line(element, ir::line_of(product.value)))->id;
    draft.pinned.insert(let);
    product.value = ir::rewrite(product.value, [&](const Expr& expr) {
      return ir::equal(expr, first) ? draft.program.read(let, first->operands) : expr;
    });
  }

  product.loops.back().extent = ir::integer(columns);
  const ir::Tensor result = draft.tensor(product.target);
  const int whole = draft.add_let(result.name, result.type, product.loops, product.value)->id;
  int64_t start = 0;
  for (const Sibling& sibling : family) {
    ir::Statement& view = statements[sibling.position];
    std::vector<Expr> indices = view.indices;
    indices.back() = indices.back() + start;
    view.value = draft.program.read(whole, indices);
    start += sibling.columns;
  }
}

}  // namespace

void join_siblings(Draft& draft) {
  const Flow flow(draft);
  std::map<int, std::vector<Sibling>> families;  // By their first members.
  for (int i = 0; i < std::ssize(draft.statements); ++i) {
    const std::optional<Sibling> sibling = as_sibling(draft, flow, i);
    if (!sibling) continue;
    const auto near = std::find_if(families.lower_bound(i - kSiblingDistance), families.end(),
                                   [&](const auto& family) { return are_alike(draft, family.second[0], *sibling); });
    (near == families.end() ? families[i] : near->second).push_back(*sibling);
  }
  ir::Statements statements = std::exchange(draft.statements, {});
  std::vector<bool> is_placed(statements.size());
  const auto place = [&](int i) {
    if (!is_placed[i]) draft.statements.push_back(statements[i]);
    is_placed[i] = true;
  };
  for (int i = 0; i < std::ssize(statements); ++i) {
    if (const auto family = families.find(i); family != families.end() && is_worth_joining(family->second)) {
      // The later siblings' weights may be prepared between them.
      for (int later = i; later < family->second.back().position; ++later) {
        if (flow.constants[statements[later].target]) place(later);
      }
      join(draft, statements, family->second);
    }
    place(i);
  }
}

}  // namespace tilewright::model
