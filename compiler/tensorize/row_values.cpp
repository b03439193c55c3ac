// Stores leave a box at a time, and no load moves across them. What they need of their row would be read and computed
// again for each box, while the tensor cores wait.
#include "compiler/lowering/values.h"
#include "compiler/tensorize/fragments.h"
#include "compiler/tensorize/passes.h"

namespace tilewright::tensorize {
namespace {

// A scale and a bias cost less than the registers to keep them.
constexpr size_t kFewestRowReads = 3;
constexpr size_t kMostRowValues = 6;

bool is_of_row(const Expr& expr) { return !hi::expr_uses_var(expr, kColumn) && tile_calls({expr}).empty(); }
bool has_row_data(const Expr& expr) { return is_of_row(expr) && !reads_in(expr).empty(); }

class RowValues : public hi::IRGraphMutator {
 public:
  using IRGraphMutator::mutate;

  Expr mutate(const Expr& expr) override {
    return expr.type().bits() >= 32 && has_row_data(expr) ? kept(expr) : IRGraphMutator::mutate(expr);
  }

  static std::string name(size_t number) { return "of_row." + std::to_string(number); }

  std::vector<Expr> values;

 private:
  using IRGraphMutator::visit;

  Expr kept(const Expr& value) {
    const auto is_same = [&](const Expr& known) { return hi::graph_equal(known, value); };
    const size_t number = std::ranges::find_if(values, is_same) - values.begin();
    if (number == values.size()) values.push_back(value);
    return tile_call(name(number), value.type());
  }

  // A select would be narrowed with the result, and then take each pair apart.
  Expr visit(const hi::Select* op) override {
    const bool clears_if_true = hi::is_const_zero(op->true_value);
    if (op->type != Halide::Float(32) || !has_row_data(op->condition) ||
        !(clears_if_true || hi::is_const_zero(op->false_value))) {
      return IRGraphMutator::visit(op);
    }
    const Expr mask = kept(Halide::select(clears_if_true ? !op->condition : op->condition, Expr(~0U), Expr(0U)));
    const Expr bits = Halide::reinterpret(mask.type(), mutate(clears_if_true ? op->false_value : op->true_value));
    return Halide::reinterpret(op->type, ptx(Instruction::Pure, mask.type(), "and.b32 $0, $1, $2;", {bits, mask}));
  }

  Expr visit(const hi::EQ* op) override {
    Expr found = is_chosen_column(op->a, op->b);
    if (!found.defined()) found = is_chosen_column(op->b, op->a);
    return found.defined() ? found : IRGraphMutator::visit(op);
  }

  // As in `label[i] == j`. Both are counted from the thread's first column, which makes the second a constant.
  Expr is_chosen_column(const Expr& choice, const Expr& position) {
    constexpr int kBitsOfThread = 6;
    constexpr int64_t kFar = int64_t{1} << 32;
    if (!choice.type().is_int() || !has_row_data(choice)) return {};
    const auto* widened = position.as<hi::Cast>();
    const Expr column = widened && position.type().bits() == 64 ? widened->value : position;
    if (column.type() != Halide::Int(32)) return {};
    const Expr first = hi::simplify(column - variable(kColumn));
    if (!is_of_row(first)) return {};
    const Expr distance = Halide::clamp(Halide::cast<int64_t>(choice), Expr(-kFar), Expr(kFar)) - first;
    const Expr in_tile = Halide::cast<int>(Halide::clamp(distance, -1, INT32_MAX));
    return kept(in_tile - remainder(lane_number(), 4) * 2) == (variable(kColumn) & ~kBitsOfThread);
  }
};

}  // namespace

void keep_row_values(TileProgram& program) {
  Store* store = program.body.back().as<Store>();
  // These deal a row's results to other threads, or two rows' to one pair.
  if (!store || store->columns == 0 || store->route == kThroughShared || program.engine() != Engine::Fragments ||
      (program.directives.stores_along_rows && program.converts())) {
    return;
  }
  RowValues rows;
  std::vector<Access> writes = store->writes;
  for (Access& write : writes) write.value = shared_once(rows.mutate(hi::substitute_in_all_lets(write.value)));
  std::set<std::string> tensors;
  for (const Expr& value : rows.values) {
    for (const Access& read : reads_in(value)) tensors.insert(read.tensor);
  }
  if (tensors.size() < kFewestRowReads || rows.values.size() > kMostRowValues) return;
  store->writes = writes;
  for (size_t i = 0; i < rows.values.size(); ++i) {
    program.registers[RowValues::name(i)] = {rows.values[i].type()};
    program.body.emplace(program.body.end() - 1, Map{{RowValues::name(i)}, {shared_once(rows.values[i])}});
  }
}

}  // namespace tilewright::tensorize
