#include "compiler/lowering/values.h"
#include "compiler/tensorize/definitions.h"
#include "compiler/tensorize/passes.h"

namespace tilewright::tensorize {
namespace {

using hi::Call;

std::string register_name(const std::string& func, int value) { return func + "." + std::to_string(value); }

bool is_at(const Expr& position, const char* name) {
  return position.as<hi::Variable>() && position.as<hi::Variable>()->name == name;
}

// Parts a table from the element that it is looked up by.
class CodeFinder : public hi::IRMutator {
 public:
  Expr element;

 private:
  using IRMutator::visit;

  Expr visit(const Call* op) override {
    if (op->name != kCode) return IRMutator::visit(op);
    element = op->args[0];
    return variable(kCode);
  }
};

// From the values of a copy's Func to its tensor's elements.
void count_elements(SharedTile& tile) {
  tile.lines = tile.packing.lines(tile.lines);
  tile.length = tile.packing.length(tile.length);
  if (!tile.packing.is_along_line) {
    Expr& line = tile.origin[tile.line_axis];
    line = hi::simplify(hi::substitute(kRow, 0, line)) + variable(kRow);
  }
  tile.is_widened = tile.row_bytes() < kVectorBytes;
  if (tile.is_widened) tile.length = kVectorBytes / unit_bytes(tile.type);
}

class Lifter : public NestReader {
 public:
  Lifter(const Kernel& kernel, const Environment& env, const Symbols& symbols, TileProgram& program)
      : NestReader(kernel), env_(env), symbols_(symbols), program_(program), out_(&program.body) {}

  void finish() {
    if (program_.grid.size() < 3 || program_.rows == 0) refuse(kernel_.root.name(), "a grid of products");
    // The innermost loop of blocks is that of a cluster.
    const auto [loop, blocks] = program_.grid.back();
    program_.multicast = {loop, constant_extent(loop, blocks)};
    program_.grid.pop_back();
    if (program_.parts.loop.empty()) program_.parts.loop = kClusterLoop;
    std::set<std::string> own = {loop};
    const auto is_own = [&](const Expr& expr) {
      return std::ranges::any_of(own, [&](const std::string& name) { return hi::expr_uses_var(expr, name); });
    };
    for_each_operation<Define>(program_.body,
                               [&](const Define& op) { is_own(op.value) && own.insert(op.name).second; });
    for (SharedTile& tile : program_.tiles) {
      tile.is_multicast = program_.multicast.blocks > 1 && tile.is_operand && tile.tensor >= 0 &&
                          std::ranges::none_of(tile.origin, is_own);
    }
    for (const auto& [name, func] : env_) {
      if (func.schedule().async() && !lagging_.contains(name)) refuse(name, "`async` on a product in a loop alone");
    }
  }

 private:
  // Turns calls of Funcs into those of tiles.
  class Resolver : public hi::IRGraphMutator {
   public:
    Resolver(Lifter& lifter, const Definition& reader) : lifter_(lifter), reader_(reader) {}

   private:
    using IRGraphMutator::visit;

    Expr visit(const Call* op) override {
      if (const auto carried = as_carried(op)) return lifter_.carried(*carried);
      if (op->call_type != Call::Halide) return IRGraphMutator::visit(op);
      const Definition& source = lifter_.sources_.at(op->name);
      std::vector<Expr> position;
      for (size_t axis = 0; axis < op->args.size(); ++axis) {
        const Expr offset = hi::simplify(mutate(op->args[axis]) - source.origin[axis]);
        if (axis < 2) position.push_back(offset);
        if (axis >= 2 && !hi::is_const_zero(offset)) refuse(reader_.func, "reads of this task's and slice's tiles");
      }
      if (lifter_.program_.find_shared(op->name)) return tile_call(op->name, op->type, position);
      const std::string name = register_name(op->name, op->value_index);
      if (source.rows == 1) return variable(name, op->type);
      const bool is_own_element =
          is_at(position[0], kRow) && (source.columns == 1 || is_at(position[1], kColumn) || op->type.bits() == 16);
      if (!is_own_element) refuse(reader_.func, "reads of registers at its own element");
      return tile_call(name, op->type);
    }

    Lifter& lifter_;
    const Definition& reader_;
  };

  void on_block_loop(const std::string& func, const std::string& name, const Expr& extent) override {
    if (func == kernel_.root.name()) return program_.grid.push_back({name, extent});
    if (!program_.parts.loop.empty()) refuse(name, "one sum over the blocks of a cluster");
    program_.parts = {name, constant_extent(name, extent)};
  }

  void on_slice_loop(const std::string& name, const Expr& extent, const std::function<void()>& read_body) override {
    Loop loop{name, resolved(extent, {name})};
    Operations* outer = std::exchange(out_, &loop.body);
    read_body();
    out_ = outer;
    if (out_ == &program_.body) std::ranges::move(std::exchange(initial_, {}), std::back_inserter(*out_));
    Operations combines = combine_once(loop.body);
    out_->emplace_back(std::move(loop));
    std::ranges::move(combines, std::back_inserter(*out_));
  }

  // Threads merge a reduction after the loop, unless something in the loop needs it.
  static Operations combine_once(Operations& body) {
    Operations after;
    for (size_t i = body.size(); i-- > 0;) {
      const Combine* combine = body[i].as<Combine>();
      const auto needs_it = [&](const Operation& other) {
        const Uses uses = uses_of(other);
        return !uses.writes.contains(combine->targets[0]) && uses.conflicts_with(uses_of(body[i]));
      };
      if (!combine || std::ranges::any_of(body, needs_it)) continue;
      after.push_back(body[i]);
      body.erase(body.begin() + static_cast<ptrdiff_t>(i));
    }
    return after;
  }

  void on_definition(const Definition& definition) override {
    if (!sources_.contains(definition.func)) sources_[definition.func] = definition;
    Definition own = definition;
    const bool is_product = own.reduced > 1 && own.columns > 1;
    if (own.warpgroups > 0 && !is_product) refuse(own.func, "warpgroups on a product alone");
    for (Expr& value : own.values) value = hi::substitute_in_all_lets(value);
    if (is_requirement(own.values[0])) return;
    if (const Call* stores = as_stores(own.values[0])) return add_store(own, *stores);
    for (Expr& value : own.values) value = resolved(value, own);
    if (env_.at(own.func).schedule().memory_type() == Halide::MemoryType::GPUShared) return add_load(own);
    is_product ? add_mma(own) : add_arithmetic(own);
  }

  Expr resolved(const Expr& value, const Definition& reader) { return Resolver(*this, reader).mutate(value); }

  Expr carried(const Carried& value) {
    const std::string name = register_name(value.func, value.index);
    if (carried_.insert(name).second) initial_.emplace_back(Map{{name}, {value.initial}});
    return tile_call(name, value.initial.type());
  }

  void add_load(const Definition& definition) {
    const Expr& depth = env_.at(definition.func).schedule().ring_buffer();
    SharedTile tile;
    tile.name = definition.func;
    tile.lines = definition.rows;
    tile.length = definition.columns;
    tile.stages = depth.defined() ? constant_extent(tile.name, depth) : 1;
    Expr value = definition.values[0];
    const auto copy = program_.directives.copies.find(tile.name);
    const bool is_copy = copy != program_.directives.copies.end();
    if (is_copy) static_cast<TensorCoreDirectives::Copy&>(tile) = copy->second;
    if (tile.load.route != TileLoad::Boxes) {
      set_element(tile, value);
    } else if (is_copy) {
      while (const Call* guarded = Call::as_intrinsic(value, {Call::if_then_else})) {
        const std::vector<Access> others =
            guarded->args.size() > 2 ? reads_in(guarded->args[2]) : std::vector<Access>();
        if (others.empty()) {
          tile.is_live = guarded->args[0];
        } else {
          tile.has_twin = !guarded->args[0];
          tile.twin = symbols_.tensor_named(others[0].tensor);
        }
        value = Expr(guarded->args[1]);
      }
      if (tile.packing.coding == Packing::Table) {
        CodeFinder finder;
        tile.table = shared_once(finder.mutate(value));
        value = finder.element;
      }
      const Access read = reads_in(value).at(0);
      tile.tensor = symbols_.tensor_named(read.tensor);
      tile.type = symbols_.program().tensor(tile.tensor).type;
      for (const Expr& coordinate : read.coordinates)
        tile.origin.push_back(hi::simplify(hi::substitute(kColumn, 0, shared_once(coordinate))));
      count_elements(tile);
    } else {
      if (tile.lines > 1 || value.type().bits() != 32) refuse(tile.name, "a copy, or one line of 32-bit values");
      tile.type = value.type().is_float() ? ElementType::F32 : ElementType::I32;
      tile.value = shared_once(value);
    }
    program_.tiles.push_back(tile);
    out_->emplace_back(Load{tile.name});
  }

  void set_element(SharedTile& tile, const Expr& value) const {
    const Call* marked = value.as<Call>();
    if (!marked || marked->name != kCode) refuse(tile.name, "a stored element");
    tile.type = tile.load.type;
    if (tile.load.is_by_threads()) {
      tile.element = marked->args[0];
      return;
    }
    const Access read = *as_read(marked->args[0]);
    tile.tensor = symbols_.tensor_named(read.tensor);
    for (const Expr& coordinate : read.coordinates) tile.origin.push_back(shared_once(coordinate));
  }

  // `side` is the coordinate that runs along the operand, across its depth.
  Mma::Operand operand(const std::string& func, const Expr& value, const char* side) {
    std::optional<Mma::Operand> found;
    for (const Expr& call : tile_calls({value})) {
      const std::string name = *tile_called(call);
      const std::vector<Expr>& at = call.as<Call>()->args;
      if (at.empty()) return {name, true, call};
      SharedTile& tile = program_.shared(name);
      tile.feeds_rows = side == kRow;
      const bool is_depth_major = is_at(at[0], side) && is_at(at[1], kDepth);
      if (!is_depth_major && !(is_at(at[0], kDepth) && is_at(at[1], side))) continue;
      tile.is_operand = true;
      found = {name, is_depth_major, value};
    }
    if (!found) refuse(func, "a product of tiles");
    return *found;
  }

  void add_mma(const Definition& definition) {
    const bool is_first = program_.rows == 0;
    if (!is_first && (program_.rows != definition.rows || program_.warpgroups != definition.warpgroups))
      refuse(definition.func, "the same rows and warpgroups as the other products");
    program_.rows = definition.rows;
    program_.warpgroups = definition.warpgroups;
    if (program_.warpgroups == 0 || program_.rows % (kWarpgroupRows * program_.warpgroups) != 0)
      refuse(definition.func, "warpgroups with a multiple of 64 rows each");
    Mma mma{.depth = definition.reduced, .lags = env_.at(definition.func).schedule().async()};
    if (mma.lags && out_ != &program_.body && program_.is_hopper) lagging_.insert(definition.func);
    for (const Expr& update : definition.values) {
      const std::string sums = register_name(definition.func, static_cast<int>(mma.products.size()));
      const Call* sum = Call::as_intrinsic(update, {Call::strict_add});
      const Call* term = sum ? Call::as_intrinsic(sum->args[1], {Call::strict_mul}) : nullptr;
      if (!term || tile_called(sum->args[0]) != sums) refuse(definition.func, "a sum of products");
      mma.products.push_back(
          {sums, operand(definition.func, term->args[0], kRow), operand(definition.func, term->args[1], kColumn)});
      const bool may_be_scaled = is_narrow_float(program_.directives.operand_type);
      if (!may_be_scaled && !program_.find_shared(tile_called(term->args[1]).value_or("")))
        refuse(definition.func, "its columns in shared memory");
    }
    out_->emplace_back(std::move(mma));
  }

  void add_arithmetic(const Definition& definition) {
    std::vector<std::string> targets;
    std::vector<Expr> values;
    for (const Expr& value : definition.values) {
      targets.push_back(register_name(definition.func, static_cast<int>(targets.size())));
      values.push_back(shared_once(value));
    }
    if (definition.rows == 1) {
      if (definition.columns > 1 || out_ != &program_.body) refuse(definition.func, "rows, or one value for the task");
      for (size_t i = 0; i < targets.size(); ++i) out_->emplace_back(Define{targets[i], values[i]});
      return;
    }
    for (size_t i = 0; i < targets.size(); ++i)
      program_.registers[targets[i]] = {values[i].type(), definition.columns > 1 ? definition.columns : 0};
    if (definition.reduced > 1) {
      out_->emplace_back(Reduce{targets, values, definition.reduced});
      out_->emplace_back(Combine{targets, kernel_.collectives.at(definition.func)});
    } else if (tile_called(values[0]) != targets[0]) {
      out_->emplace_back(Map{targets, values});
    }
  }

  void add_store(const Definition& definition, const Call& stores) {
    Store store{.columns = definition.columns > 1 ? definition.columns : 0,
                .route = program_.directives.routes.at(definition.func),
                .origin = {definition.origin[0], definition.origin[1]},
                .is_scattered = program_.directives.copies.contains(definition.func)};
    for (const Expr& argument : std::span(stores.args).subspan(1)) {
      Access& write = store.writes.emplace_back(*as_write(resolved(argument, definition)));
      write.value = shared_once(write.value);
    }
    out_->emplace_back(std::move(store));
  }

  const Environment& env_;
  const Symbols& symbols_;
  TileProgram& program_;
  Operations* out_;
  std::map<std::string, Definition> sources_;  // Each Func's first.
  std::set<std::string> carried_;
  Operations initial_;  // Of the carried tiles, until their loop ends.
  std::set<std::string> lagging_;
};

}  // namespace

TileProgram lift(const Stmt& s, const Kernel& kernel, const Environment& env, const Symbols& symbols) {
  TileProgram program{.directives = *kernel.tensor_cores,
                      .is_hopper = symbols.program().target.capability >= 90,
                      .extents = {kernel.extents[0], kernel.extents[1]}};
  Lifter lifter(kernel, env, symbols, program);
  lifter.read(s);
  lifter.finish();
  return program;
}

}  // namespace tilewright::tensorize
