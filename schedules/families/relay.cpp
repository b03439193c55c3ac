// The transpose of pointer jumping, and so the gradient of what `jump` serves. In each round every element adds to its
// receiver, and then takes that one's receiver for its own.
#include "schedules/families/relay.h"

#include <algorithm>
#include <utility>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/sequential_loop.h"
#include "schedules/families/affine_recurrence.h"
#include "schedules/families/keyed_sum.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// In terms of `item`, which runs over the target's elements.
struct Relay {
  ir::Loop item;
  Expr receiver;  // An item; their count where there is none.
  Expr scale;
  Expr is_passed_on;  // The receiver's turn is still to come.
  int64_t longest = 0;
};

std::optional<Relay> match_relay(Program& program, const ir::Statement& statement) {
  const std::vector<Expr> shape = program.tensor(statement.target).shape;
  const std::vector<Expr> reads = reads_of(statement, statement.target);
  const auto reads_target = [&](const Expr& expr) { return ir::reads_tensor(expr, statement.target); };
  if (statement.kind != ir::Statement::Kind::Accumulate || statement.value->type != ElementType::F32 ||
      reads.size() != 1 || has_reduction(statement.value) || std::ranges::any_of(statement.indices, reads_target) ||
      Bounds(program).most(shape) > kMaxFixedPointItems) {
    return std::nullopt;
  }
  ir::Statement own = statement;
  own.indices = reads[0]->operands;
  const std::vector<ir::Loop> ordered = classify_loops(statement).ordered;
  const auto affine = as_affine(statement.value, reads[0]);
  if (!covers_target(program, own) || ordered.size() != 1 || !affine || !is_number(affine->offset, 0))
    return std::nullopt;

  Relay relay{.item = program.add_loop(product(shape)), .longest = Bounds(program).most(ordered[0].extent)};
  const std::vector<Expr> element = unflatten(ir::index(relay.item.index), shape);
  std::map<int, Expr> turn;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const ir::Loop loop = loops_used(own.indices[axis], statement.loops).at(0);
    const bool is_forward = slope(own.indices[axis], loop.index) == 1;
    turn[loop.index] = is_forward ? element[axis] : loop.extent - 1 - element[axis];
    if (loop.index == ordered[0].index) {
      relay.is_passed_on = is_forward ? less(own.indices[axis], statement.indices[axis])
                                      : less(statement.indices[axis], own.indices[axis]);
    }
  }
  relay.scale = affine->scale;
  relay.receiver = choose(both(affine->uses, in_range(statement.indices, shape)), flatten(statement.indices, shape),
                          relay.item.extent);
  for (Expr* part : {&relay.receiver, &relay.scale, &relay.is_passed_on}) *part = ir::substitute(*part, turn);
  return relay;
}

struct RelaySettings {};

class RelayFamily : public FamilyOf<RelaySettings> {
 public:
  RelayFamily(const Program& program, LoopStep step) : FamilyOf("relay", program), step_(std::move(step)) {}

 private:
  Launches launches(const RelaySettings& /*settings*/, Program& program) const override {
    const Relay relay = match_relay(program, step_.statement).value();
    const int target = step_.statement.target;
    const Expr& none = relay.item.extent;
    const Expr item = ir::index(relay.item.index);
    const std::vector<Expr> element = unflatten(item, program.tensor(target).shape);
    const auto allocate = [&](const char* name, ElementType type) { return program.add_temporary(name, type, {none}); };
    const int values = allocate("value", ElementType::F32);
    std::array scales = {allocate("scale", ElementType::F32), allocate("scale", ElementType::F32)};
    std::array receivers = {allocate("receiver", ElementType::I32), allocate("receiver", ElementType::I32)};
    const Expr value = program.read(values, {item});
    Launches all;
    const auto add_launch = [&](const std::vector<Store>& stores) {
      all.emplace_back(launch_of(program, {{relay.item}, {{.stores = stores}}}));
    };
    const auto with_received = [&](const Expr& receiver, const Expr& scale) {
      const KeyedSum sum{.items = relay.item, .groups = none, .key = receiver, .term = scale * value};
      return value + sum_in_fixed_point(program, sum, all)(item);
    };

    add_launch({{values, {item}, value_before(program, step_, element)},
                {scales[0], {item}, relay.scale},
                {receivers[0], {item}, choose(relay.is_passed_on, relay.receiver, none)}});
    const LinkAlgebra products(ir::Op::Mul, ElementType::F32, false, false);
    const Expr one = ir::number(1, ElementType::F32);
    for (int64_t reach = 1; reach < relay.longest; reach *= 2) {
      const Expr receiver = program.read(receivers[0], {item});
      const Expr scale = program.read(scales[0], {item});
      const Expr total = with_received(receiver, scale);
      add_launch({{values, {item}, total},
                  {scales[1], {item}, products.then({one, scale}, {one, program.read(scales[0], {receiver})}).offset},
                  {receivers[1], {item}, choose(less(receiver, none), program.read(receivers[0], {receiver}), none)}});
      std::swap(scales[0], scales[1]);
      std::swap(receivers[0], receivers[1]);
    }
    // What reaches an element after its turn goes no further.
    const Expr result = with_received(choose(relay.is_passed_on, none, relay.receiver), relay.scale);
    add_launch({{target, element, result}});
    return all;
  }

  LoopStep step_;
};

}  // namespace

void add_relay(const Program& program, const LoopStep& step, Families& families) {
  Program scratch = program;
  if (!program.target.is_host() && match_relay(scratch, step.statement))
    families.push_back(std::make_unique<RelayFamily>(program, step));
}

}  // namespace tilewright::schedules
