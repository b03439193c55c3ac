#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "compiler/ir/lines.h"
#include "compiler/model/indices.h"
#include "compiler/model/passes.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kMaxFormulaNodes = 64;
// Of a value that costs about the same to store whatever it is made from.
constexpr double kFewElements = 4096;

// With each shared part counted at each use.
bool is_within(const Expr& expr, int& nodes_left) {
  --nodes_left;
  return nodes_left >= 0 &&
         std::ranges::all_of(expr->operands, [&](const Expr& operand) { return is_within(operand, nodes_left); });
}

bool is_shorter_than(const Expr& expr, int nodes) { return is_within(expr, nodes); }

bool is_slow(const Expr& expr) {
  return expr->op == Op::Pow || expr->op == Op::Random || (expr->op >= Op::Exp && expr->op <= Op::Expm1);
}

bool is_gather(const Expr& expr) { return expr->op == Op::Read && ir::any_node(expr->operands, planning::is_read); }

class FreeValues {
 public:
  explicit FreeValues(Draft& draft) : draft_(draft), flow_(draft) {}

  void run() {
    for (size_t i = 0; i < draft_.statements.size(); ++i) {
      ir::Statement& statement = draft_.statements[i];
      write_into(statement, i);
      last_writes_[statement.target] = i;
      if (!flow_.is_value(statement.target)) continue;
      if (is_free(statement)) {
        free_[statement.target] = i;
      } else if (!flow_.constants[statement.target] || !reuses_constant(statement)) {
        narrow(statement);
      }
    }
    planning::drop_unread_values(draft_.program, draft_.statements);
  }

 private:
  void write_into(ir::Statement& statement, size_t position) {
    const int line = ir::line_of(statement.value);
    transform(statement, [&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& expr) {
        const bool is_rounding = expr->op == Op::Cast && is_half(expr->cast_type);
        if (is_rounding && exact_type(draft_, expr->operands[0]) == expr->cast_type) return expr->operands[0];
        if (expr->op != Op::Read) return expr;
        if (renamed_.contains(expr->id)) return draft_.program.read(renamed_[expr->id], expr->operands);
        const auto free = free_.find(expr->id);
        return free != free_.end() && is_current(free->second, position) ? written_out(free->second, expr) : expr;
      });
    });
    Indices indices(draft_.program, statement);
    transform(statement, [&](const Expr& root) { return indices.simplify(root); });
    if (statement.kind == ir::Statement::Kind::Define) {
      // The planner compares them with the target's shape.
      const std::vector<Expr>& shape = draft_.tensor(statement.target).shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) statement.loops[axis].extent = shape[axis];
    }
    ir::Node root = *statement.value;
    root.line = line;
    statement.value = ir::make(std::move(root));
  }

  // Whether its sources are still as they were, for the reader.
  bool is_current(size_t definition, size_t reader) const {
    const ir::Statement& statement = draft_.statements[reader];
    return !ir::any_node(draft_.statements[definition].value, [&](const Expr& expr) {
      if (expr->op != Op::Read) return false;
      const auto write = last_writes_.find(expr->id);
      return (write != last_writes_.end() && write->second > definition) ||
             (expr->id == statement.target && statement.kind != ir::Statement::Kind::Define);
    });
  }

  Expr written_out(size_t position, const Expr& read) const {
    const ir::Statement& definition = draft_.statements[position];
    const ElementType type = draft_.tensor(definition.target).type;
    const Expr& value = definition.value;
    std::map<int, Expr> positions;
    Expr inside = ir::boolean(true);
    for (size_t axis = 0; axis < definition.loops.size(); ++axis) {
      const ir::Loop& loop = definition.loops[axis];
      positions[loop.index] = read->operands[axis];
      bool is_checked = false;  // By the read that the definition is.
      for (size_t own = 0; value->op == Op::Read && own < value->operands.size(); ++own) {
        is_checked = is_checked || (is_index(value->operands[own], loop.index) &&
                                    planning::same_value(draft_.tensor(value->id).shape[own], loop.extent));
      }
      if (!is_checked) inside = planning::both(inside, planning::in_range({read->operands[axis]}, {loop.extent}));
    }
    const Expr rounded = exact_type(draft_, value) == type ? value : ir::cast(type, value);
    return planning::choose(inside, ir::substitute(rounded, positions), ir::number(0, read->type));
  }

  bool is_free(const ir::Statement& definition) const {
    const Expr& value = definition.value;
    const int target = definition.target;
    if (draft_.pinned.contains(target) || has_reduction(value) || !is_shorter_than(value, planning::kMaxInlinedNodes))
      return false;
    const bool is_short = is_shorter_than(value, kMaxFormulaNodes);
    const double elements = draft_.elements(target);
    if (is_short && elements <= 1) return true;
    if (value->op == Op::Read) {
      // Products take pages and experts where they lie.
      const auto is_product = [&](int reader) { return flow_.products[reader].has_value(); };
      const bool is_small_table = flow_.constants[target] && draft_.bytes(target) <= kMaxCopiedWeightBytes;
      const ElementType type = draft_.tensor(target).type;
      if (is_short && (type == value->type || type == draft_.tensor(value->id).type) &&
          (!is_gather(value) || (!is_small_table && std::ranges::all_of(flow_.readers[target], is_product))))
        return true;
    }
    if (ir::any_node(value, is_slow)) return false;

    double read_elements = 0;
    double read_bytes = 0;
    bool is_formula = is_short;
    for (int source : draft_.program.owners_read(definition)) {
      const ir::Tensor& tensor = draft_.tensor(source);
      read_elements += draft_.elements(source);
      read_bytes += draft_.bytes(source);
      const bool is_computed =
          tensor.role == ir::Role::Let && draft_.elements(source) >= std::max(elements, kFewElements);
      is_formula = is_formula && !is_float(tensor.type) && !is_computed;
    }
    if (is_formula) return true;
    if (elements <= kFewElements) return false;
    // Quantised weights stay packed.
    const bool unpacks = ir::any_node(value, [&](const Expr& expr) {
      if (expr->op != Op::Read || draft_.tensor(expr->id).role != ir::Role::Const) return false;
      const ElementType type = draft_.tensor(expr->id).type;
      return (!is_float(type) || is_narrow_float(type)) && 2 * draft_.bytes(expr->id) >= read_bytes;
    });
    return unpacks || (elements > 2 * read_elements && !ir::any_node(value, is_gather));
  }

  // Layers that share their weights share what is prepared from those.
  bool reuses_constant(const ir::Statement& definition) {
    std::map<int, Expr> axes;
    for (int axis = 0; axis < std::ssize(definition.loops); ++axis)
      axes[definition.loops[axis].index] = ir::index(-1 - axis);
    const int first = constants_.emplace(ir::substitute(definition.value, axes), definition.target).first->second;
    const ir::Tensor& own = draft_.tensor(definition.target);
    if (first == definition.target || draft_.tensor(first).type != own.type ||
        !planning::same_values(draft_.tensor(first).shape, own.shape)) {
      return false;
    }
    const int kept = renamed_.contains(first) ? renamed_[first] : first;
    renamed_[definition.target] = kept;
    return true;
  }

  void narrow(ir::Statement& definition) {
    const ir::Tensor let = draft_.tensor(definition.target);
    const ElementType type = exact_type(draft_, definition.value);
    if (let.type != definition.value->type || type == let.type || is_packed(type)) return;
    const int narrow = draft_.program.add_temporary(let.name, type, let.shape);
    if (draft_.pinned.contains(definition.target)) draft_.pinned.insert(narrow);
    definition.target = renamed_[definition.target] = narrow;
  }

  Draft& draft_;
  Flow flow_;
  ir::ExprMap<int> constants_;
  // By tensor.
  std::unordered_map<int, size_t> free_;
  std::unordered_map<int, size_t> last_writes_;
  std::unordered_map<int, int> renamed_;
};

}  // namespace

void write_out_free_values(Draft& draft) { FreeValues(draft).run(); }

void name_shared_reductions(Draft& draft) {
  for (ir::Statement statement : std::exchange(draft.statements, {})) {
    ir::ExprSet seen;
    ir::ExprMap<Expr> lets;
    const ir::Visitor visit = [&](const Expr& expr) {
      if (!has_reduction(expr)) return;
      if (seen.insert(expr).second) {
        if (!ir::is_reduction(expr->op)) std::ranges::for_each(expr->operands, visit);
        return;
      }
      for (const Expr& shared : outermost(expr, [](const Expr& part) { return ir::is_reduction(part->op); })) {
        if (!lets.contains(shared))
          lets[shared] = draft.add_let("reduced", shared->type, loops_used(shared, statement.loops), shared);
      }
    };
    if (statement.kind == ir::Statement::Kind::Define) visit(statement.value);
    statement.value = ir::replace_outermost(statement.value, [&](const Expr& expr) -> Expr {
      return lets.contains(expr) ? lets[expr] : has_reduction(expr) ? nullptr : expr;
    });
    draft.statements.push_back(std::move(statement));
  }
}

}  // namespace tilewright::model
