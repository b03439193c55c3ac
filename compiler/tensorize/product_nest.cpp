#include "compiler/tensorize/product_nest.h"

#include "compiler/error.h"
#include "compiler/tensorize/limits.h"

namespace tilewright::tensorize {
namespace {

void expect(bool holds, const std::string& what) {
  if (!holds) throw InternalError("cannot tensorize this loop nest: expected " + what);
}

int constant(const Expr& expr) {
  const auto value = hi::as_const_int(hi::simplify(expr));
  expect(value.has_value(), "a tile of constant size");
  return static_cast<int>(*value);
}

class Recogniser : public hi::IRVisitor {
 public:
  Recogniser(const Kernel& kernel, const Environment& env, const Symbols& symbols, ProductNest& nest)
      : root_(kernel.root.name()), env_(env), symbols_(symbols), nest_(nest) {}

 private:
  using IRVisitor::visit;

  // In terms of loops and arguments alone.
  Expr closed(Expr expr) const {
    expr = hi::substitute_in_all_lets(expr);
    for (auto let = lets_.rbegin(); let != lets_.rend(); ++let) {
      expr = hi::graph_substitute((*let)->name, hi::substitute_in_all_lets((*let)->value), expr);
    }
    return expr;
  }

  void visit(const hi::LetStmt* op) override {
    lets_.push_back(op);
    op->body.accept(this);
    lets_.pop_back();
  }

  void visit(const hi::For* op) override {
    const bool in_root = op->name.starts_with(root_ + ".");
    const bool in_update = op->name.starts_with(nest_.sums + ".s1.");
    const auto is_named = [&](const std::string& name) { return op->name.ends_with("." + name); };
    if (is_named(kMulticastLoop)) {
      nest_.peer_loop = op->name;
      nest_.peers = constant(op->extent);
    } else if (is_cluster_loop(op)) {
      nest_.part_loop = op->name;
      nest_.parts = constant(op->extent);
    } else if (in_root && op->for_type == hi::ForType::GPUBlock) {
      nest_.grid.emplace_back(op->name, closed(op->extent));
    } else if (in_root) {
      (is_named("row") ? nest_.row_loop : nest_.column_loop) = op->name;
    } else if (in_update && op->for_type == hi::ForType::GPUThread) {
      nest_.warpgroups = constant(closed(op->extent));
    } else if (in_update && is_named("step")) {
      nest_.step_loop = op->name;
      nest_.steps = hi::simplify(closed(op->extent));
    } else if (in_update && is_named("depth")) {
      nest_.depth = constant(op->extent);
    }
    op->body.accept(this);
  }

  // Halide turns a loop of at most one step into a condition.
  void visit(const hi::IfThenElse* op) override {
    expect(!op->else_case.defined(), "no alternative to a step");
    op->then_case.accept(this);
    nest_.steps = Halide::select(closed(op->condition), nest_.steps, 0);
  }

  // Bounds inference gives only the range of a position that comes from data; the call has the position itself.
  void visit(const hi::Call* op) override {
    const auto tile = std::ranges::find(nest_.tiles, op->name, &Tile::name);
    if (tile == nest_.tiles.end()) return IRVisitor::visit(op);
    for (int axis = 0; axis < static_cast<int>(op->args.size()); ++axis) {
      if (axis != tile->axis && axis != tile->depth_axis) tile->origin[axis] = op->args[axis];
    }
  }

  void visit(const hi::Realize* op) override {
    if (op->memory_type == Halide::MemoryType::Register) {
      nest_.sums = op->name;
      nest_.rows = constant(closed(op->bounds[0].extent));
      nest_.columns = constant(closed(op->bounds[1].extent));
      nest_.origin = {hi::simplify(closed(op->bounds[0].min)), hi::simplify(closed(op->bounds[1].min))};
    } else {
      Tile tile{nest_.directives.staged.at(op->name), op->name};
      tile.type = symbols_.program().tensor(tile.tensor).type;
      for (const Halide::Range& range : op->bounds) tile.origin.push_back(hi::simplify(closed(range.min)));
      tile.length = constant(closed(op->bounds[tile.axis].extent));
      nest_.stages = constant(env_.at(op->name).schedule().ring_buffer());
      nest_.tiles.push_back(tile);
    }
    op->body.accept(this);
  }

  void visit(const hi::Provide* op) override {
    if (op->name != nest_.sums || hi::is_const(op->values[0])) return;
    for (const Expr& value : op->values) {
      const Expr update = closed(value);
      const hi::Call* sum = hi::Call::as_intrinsic(update, {hi::Call::strict_add});
      const hi::Call* term = sum ? hi::Call::as_intrinsic(sum->args[1], {hi::Call::strict_mul}) : nullptr;
      const auto* columns = term ? term->args[1].as<hi::Call>() : nullptr;
      expect(columns && nest_.directives.staged.contains(columns->name), "a sum of products of tiles");
      nest_.products.push_back({term->args[0], columns->name});
      update.accept(this);
    }
  }

  void visit(const hi::Evaluate* op) override {
    const Expr statement = closed(op->value);
    const hi::Call* stores = as_stores(statement);
    for (size_t i = 1; stores && i < stores->args.size(); ++i) {
      Access& write = nest_.writes.emplace_back(*as_write(stores->args[i]));
      write.value = hi::common_subexpression_elimination(write.value);
    }
  }

  std::string root_;
  const Environment& env_;
  const Symbols& symbols_;
  ProductNest& nest_;
  std::vector<const hi::LetStmt*> lets_;
};

}  // namespace

Expr swizzled(const Expr& line, const Expr& byte, int line_bytes) {
  return byte ^ (remainder(quotient(line, 128 / line_bytes), line_bytes / 16) * 16);
}

Expr add_sums(const Expr& a, const Expr& b) {
  return a.type().is_float() ? hi::Call::make(a.type(), hi::Call::strict_add, {a, b}, hi::Call::PureIntrinsic) : a + b;
}

Expr Tile::byte(const Expr& slot, const Expr& line, const Expr& byte_in_row) const {
  const int width = line_bytes();
  Expr within = remainder(byte_in_row, width);
  if (is_operand()) within = swizzled(line, within, width);
  return slot * stage_bytes() + (offset + quotient(byte_in_row, width) * box_bytes() + line * width + within);
}

const Tile& ProductNest::operand_of(const Expr& expr) const {
  return *std::ranges::find_if(tiles, [&](const Tile& tile) {
    const std::function<bool(const Expr&)> calls = [&](const Expr& e) {
      const auto* call = e.as<hi::Call>();
      return call && (call->name == tile.name || (call->is_intrinsic() && std::ranges::any_of(call->args, calls)));
    };
    return tile.is_operand() && calls(expr);
  });
}

int ProductNest::threads() const { return warpgroups * kWarpgroupThreads; }

bool ProductNest::converts() const {
  return std::ranges::any_of(tiles, [&](const Tile& tile) {
    return tile.is_operand() && passes_through_registers(tile.type, tile.is_depth_major(), directives.operand_type);
  });
}

int ProductNest::fragment_depth() const { return tensorize::fragment_depth(directives.operand_type); }

std::string ProductNest::operand_names(const Product& product) const {
  const auto name = [&](const Tile& operand) -> std::string {
    if (sum_type().is_float()) return std::string(name_of(directives.operand_type));
    return operand.type == ElementType::I8 ? "s8" : "u8";
  };
  return name(operand_of(product.rows)) + "." + name(tile(product.columns));
}

ProductNest recognise(const Stmt& s, const Kernel& kernel, const Environment& env, const Symbols& symbols) {
  ProductNest nest{.directives = *kernel.tensor_cores, .extents = {kernel.extents[0], kernel.extents[1]}};
  Recogniser recogniser(kernel, env, symbols, nest);
  s.accept(&recogniser);
  expect(!nest.products.empty() && !nest.writes.empty() && nest.grid.size() >= 2,
         "a grid of products and their stores");
  for (Tile& tile : nest.tiles) {
    tile.depth = tile.depth_axis < 0 ? 1 : std::max(nest.depth / tile.group, 1);
    tile.is_multicast =
        nest.peers > 1 && tile.is_operand() && !hi::expr_uses_var(tile.origin[tile.axis], nest.peer_loop);
  }
  return nest;
}

}  // namespace tilewright::tensorize
