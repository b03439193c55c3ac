#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {
namespace {

constexpr std::string_view kTileCall = "tile:";

class FindTileCalls : public hi::IRGraphVisitor {
 public:
  std::vector<Expr> calls;

 private:
  using IRGraphVisitor::visit;

  void visit(const hi::Call* op) override {
    const auto is_same = [&](const Expr& known) { return hi::equal(known, Expr(op)); };
    if (tile_called(op) && std::ranges::none_of(calls, is_same)) calls.emplace_back(op);
    IRGraphVisitor::visit(op);
  }
};

bool intersect(const std::set<std::string>& a, const std::set<std::string>& b) {
  return std::ranges::any_of(a, [&](const std::string& name) { return b.contains(name); });
}

struct UseFinder {
  void read(const std::vector<Expr>& values) {
    for (const Expr& call : tile_calls(values)) uses.reads.insert(*tile_called(call));
  }
  void write(const std::vector<std::string>& targets) { uses.writes.insert(targets.begin(), targets.end()); }

  void operator()(const Load& op) { write({op.tile}); }
  void operator()(const Map& op) { read(op.values), write(op.targets); }
  void operator()(const Reduce& op) { read(op.updates), write(op.targets); }
  void operator()(const Combine& op) { write(op.targets); }
  void operator()(const Mma& op) {
    for (const Mma::Product& product : op.products) {
      read({product.rows.value, product.columns.value});
      write({product.sums});
    }
  }
  void operator()(const Store& op) {
    for (const Access& access : op.writes) read(planning::joined({access.value, access.guard}, access.coordinates));
  }
  void operator()(const Loop& op) {
    for (const Operations* part : op.parts()) {
      for (const Operation& inner : *part) inner.accept(*this);
    }
  }
  void operator()(const auto&) {}

  Uses uses;
};

}  // namespace

Expr swizzled(const Expr& line, const Expr& byte, int line_bytes) {
  return byte ^ (remainder(quotient(line, kWidestSwizzle / line_bytes), line_bytes / kVectorBytes) * kVectorBytes);
}

Expr SharedTile::byte(const Expr& slot, const Expr& line, const Expr& byte_in_row) const {
  const int width = line_bytes();
  Expr within = remainder(byte_in_row, width);
  if (is_operand) within = swizzled(line, within, width);
  return slot * stage_bytes() + (offset + quotient(byte_in_row, width) * box_bytes() + line * width + within);
}

Expr SharedTile::skipped_bytes() const { return is_widened ? remainder(origin.back(), length) * unit_bytes(type) : 0; }

std::vector<Expr> SharedTile::coordinates(const Expr& line, const Expr& byte_in_row) const {
  std::vector<Expr> all;
  for (const Expr& coordinate : origin) all.push_back(hi::substitute(kRow, line, coordinate));
  if (load.route == TileLoad::Windows) {
    for (Expr& coordinate : all)
      coordinate = hi::simplify(hi::substitute(kColumn, byte_in_row / unit_bytes(type), coordinate));
    return all;
  }
  if (is_widened) all.back() = quotient(all.back(), length) * length;
  all.back() += byte_in_row / unit_bytes(type);
  return all;
}

Stmt SharedTile::from_either(const std::function<Stmt(const SharedTile&)>& copy) const {
  if (!has_twin.defined()) return copy(*this);
  SharedTile other = *this;
  other.tensor = twin;
  return when(has_twin, copy(other), copy(*this));
}

Expr add_sums(const Expr& a, const Expr& b) {
  return a.type().is_float() ? hi::Call::make(a.type(), hi::Call::strict_add, {a, b}, hi::Call::PureIntrinsic) : a + b;
}

Expr tile_call(const std::string& tile, Type type, const std::vector<Expr>& position) {
  return hi::Call::make(type, std::string(kTileCall) + tile, position, hi::Call::PureExtern);
}

std::optional<std::string> tile_called(const Expr& expr) {
  const auto* call = expr.as<hi::Call>();
  if (!call || !call->name.starts_with(kTileCall)) return std::nullopt;
  return call->name.substr(kTileCall.size());
}

std::vector<Expr> tile_calls(const std::vector<Expr>& roots) {
  FindTileCalls finder;
  for (const Expr& root : roots) {
    if (root.defined()) root.accept(&finder);
  }
  return finder.calls;
}

bool Uses::conflicts_with(const Uses& other) const {
  return intersect(writes, other.reads) || intersect(writes, other.writes) || intersect(reads, other.writes);
}

Uses uses_of(const Operation& operation) {
  UseFinder finder;
  operation.accept(finder);
  return finder.uses;
}

const SharedTile* TileProgram::find_shared(const std::string& name) const {
  const auto found = std::ranges::find(tiles, name, &SharedTile::name);
  return found == tiles.end() ? nullptr : &*found;
}

std::set<int> TileProgram::rings_read(const Operation& operation) const {
  std::set<int> read;
  for (const std::string& name : uses_of(operation).reads) {
    if (const SharedTile* tile = find_shared(name)) read.insert(tile->ring);
  }
  return read;
}

bool TileProgram::has_route(int ring, TileLoad::Route route) const {
  return std::ranges::any_of(rings[ring].tiles,
                             [&](const std::string& name) { return shared(name).load.route == route; });
}

int TileProgram::loading_warps() const {
  return std::ranges::any_of(tiles, [](const SharedTile& tile) { return tile.load.is_by_threads(); }) ? kWarpsInGroup
                                                                                                      : 1;
}

bool TileProgram::converts() const {
  bool found = false;
  for_each_operation<Mma>(body, [&](const Mma& mma) {
    for (const Mma::Product& product : mma.products) {
      const SharedTile* tile = find_shared(product.rows.tile);
      found |= tile && passes_through_registers(tile->type, product.rows.is_depth_major, directives.operand_type);
    }
  });
  return found && engine() == Engine::Fragments;
}

}  // namespace tilewright::tensorize
