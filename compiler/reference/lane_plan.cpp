#include "compiler/reference/lane_plan.h"

#include <algorithm>
#include <map>

#include "compiler/reference/program.h"

namespace tilewright::reference {
namespace {

// A longer reduction fills the lanes with its own terms.
constexpr int64_t kLongestLoop = 31;
// Definitions that read one another twice would double a plan at each level.
constexpr int kMostStepsPlanned = 1024;

class LanePlanner {
 public:
  LanePlan plan(const Step& value, const std::vector<int>& slots, const std::vector<const Step*>& half_factors) {
    Scope scope;
    for (int slot : slots) scope.varying[slot] = add({}, nullptr);
    ColumnBlock body = block_of(value, std::move(scope), half_factors);
    if (columns_[body.result].kind == Kind::Single) return {};
    const bool has_singles = std::ranges::count(columns_, Kind::Single, &Column::kind) > 0;
    return {std::move(columns_), std::move(body), has_singles};
  }

 private:
  using Kind = Column::Kind;

  struct Scope {
    Scope* outer = nullptr;
    std::map<int, int> varying;  // Columns, by slot.
    int loop_slot = -1;
    std::map<const Step*, int> known;
    ColumnBlock block;
  };

  static bool depends_on(const Step& step, int slot) { return std::ranges::count(step.dependencies, slot) > 0; }

  int add(Column column, Scope* scope) {
    const auto number = static_cast<int>(columns_.size());
    if (scope) scope->block.columns.push_back(number);
    columns_.push_back(std::move(column));
    return number;
  }

  ColumnBlock block_of(const Step& value, Scope scope, const std::vector<const Step*>& half_factors = {}) {
    scope.block.result = column_for(value, scope);
    for (const Step* factor : half_factors) {
      const int column = column_for(*factor, scope);
      scope.block.half_factors.push_back(column);
    }
    return std::move(scope.block);
  }

  int column_for(const Step& step, Scope& scope) {
    if (step.op == ir::Op::Index && scope.varying.contains(step.slot)) return scope.varying.at(step.slot);
    if (scope.loop_slot >= 0 && !depends_on(step, scope.loop_slot)) return column_for(step, *scope.outer);
    for (const Scope* within = &scope; within; within = within->outer) {
      if (const auto found = within->known.find(&step); found != within->known.end()) return found->second;
      if (depends_on(step, within->loop_slot)) break;
    }
    ++steps_planned_;
    return scope.known[&step] = add(step.memo ? remembered(step, scope) : computed(step, scope), &scope);
  }

  static Column by_itself(const Step& step, const Scope& scope) {
    Column column{&step};
    for (int slot : step.dependencies) {
      if (scope.varying.contains(slot)) column.varying.emplace_back(slot, scope.varying.at(slot));
    }
    column.kind = column.varying.empty() ? Kind::Uniform : Kind::Single;
    return column;
  }

  // Lanes that miss the same entry all compute it, which must then be cheap.
  Column remembered(const Step& step, Scope& scope) {
    Column column = by_itself(step, scope);
    if (column.kind == Kind::Uniform || steps_planned_ > kMostStepsPlanned) return column;
    const auto first = std::ssize(columns_);
    Scope inner{&scope, scope.varying};
    inner.block.result = add(computed(step, inner), &inner);
    const auto is_costly = [&](const Column& part) {
      return part.kind == Kind::Single && (part.step == &step || !part.step->memo);
    };
    if (std::any_of(columns_.begin() + first, columns_.end(), is_costly)) {
      columns_.resize(first);
    } else {
      column.kind = Kind::Remembered;
      column.blocks = {std::move(inner.block)};
    }
    return column;
  }

  Column computed(const Step& step, Scope& scope) {
    Column column = by_itself(step, scope);
    const auto varies = [&](int slot) { return scope.varying.contains(slot); };
    // Only a lane by itself is spared the work of a dead row.
    if (column.kind == Kind::Uniform || std::ranges::any_of(step.traits.thinned, varies)) return column;
    if (ir::is_reduction(step.op)) {
      const bool is_short =
          step.most_terms <= kLongestLoop && std::ranges::none_of(step.operands[0]->dependencies, varies);
      if (!is_short || ir::is_ranked(step.op) || step.operands[1]->traits.thinned.contains(step.slot)) return column;
      Scope inner{&scope, scope.varying, step.slot};
      inner.varying.erase(step.slot);
      column.kind = Kind::Loop;
      column.blocks = {block_of(*step.operands[1], std::move(inner), step.half_factors)};
    } else if (step.op == ir::Op::Where) {
      column.kind = Kind::Choice;
      column.operands = {column_for(*step.operands[0], scope)};
      for (int branch : {1, 2}) column.blocks.push_back(block_of(*step.operands[branch], {&scope, scope.varying}));
    } else if (step.op == ir::Op::Read) {
      plan_read(column, scope);
    } else {
      column.kind = Kind::Arithmetic;
      for (const Step* operand : step.operands) column.operands.push_back(column_for(*operand, scope));
    }
    return column;
  }

  void plan_read(Column& column, Scope& scope) {
    const Step& read = *column.step;
    const Version& source = *read.source;
    if (read.reads_own_loop || source.slices || (source.statement && steps_planned_ > kMostStepsPlanned)) return;
    column.kind = source.statement ? Kind::Let : Kind::Load;
    for (const Step* index : read.operands) column.operands.push_back(column_for(*index, scope));
    if (!source.statement) return;
    Scope inner;
    for (size_t axis = 0; axis < column.operands.size(); ++axis) {
      const int index = column.operands[axis];
      if (columns_[index].kind != Kind::Uniform) inner.varying[source.loop_slots[axis]] = index;
    }
    column.blocks = {block_of(*source.value, std::move(inner))};
  }

  std::vector<Column> columns_;
  int steps_planned_ = 0;
};

}  // namespace

LanePlan plan_lanes(const Step& value, const std::vector<int>& slots, const std::vector<const Step*>& half_factors) {
  return LanePlanner().plan(value, slots, half_factors);
}

}  // namespace tilewright::reference
