#include "compiler/tensorize/definitions.h"

#include <fmt/format.h>

#include "compiler/error.h"

namespace tilewright::tensorize {
namespace {

bool has_producer(const Stmt& s) {
  struct Finder : hi::IRVisitor {
    using IRVisitor::visit;
    void visit(const hi::ProducerConsumer*) override { found = true; }
    void visit(const hi::LetStmt* op) override { op->body.accept(this); }
    bool found = false;
  } finder;
  s.accept(&finder);
  return finder.found;
}

// In the order in which Halide nests them, outermost first. The hardware has an order of its own, so no other is
// accepted.
enum class Role { Column, Warpgroup, Row, Reduced };

}  // namespace

void refuse(const std::string& name, const std::string& expected) {
  throw InternalError(fmt::format("cannot tensorize {}: expected {}", name, expected));
}

int constant_extent(const std::string& name, const Expr& extent) {
  const auto value = hi::as_const_int(extent);
  if (!value) refuse(name, "a constant extent");
  return static_cast<int>(*value);
}

Expr NestReader::closed(const Expr& expr) const { return hi::simplify(hi::substitute(lets_, expr)); }

void NestReader::read(const Stmt& s) {
  if (const auto* let = s.as<hi::LetStmt>()) {
    const Expr value = closed(let->value);
    const Expr hidden = std::exchange(lets_[let->name], value);
    read(let->body);
    hidden.defined() ? void(lets_[let->name] = hidden) : void(lets_.erase(let->name));
  } else if (const auto* block = s.as<hi::Block>()) {
    read(block->first);
    read(block->rest);
  } else if (const auto* marker = s.as<hi::ProducerConsumer>()) {
    if (marker->is_producer) producers_.push_back(marker->name);
    read(marker->body);
    if (marker->is_producer) producers_.pop_back();
  } else if (const auto* realize = s.as<hi::Realize>()) {
    read(realize->body);
  } else if (const auto* hoisted = s.as<hi::HoistedStorage>()) {
    read(hoisted->body);
  } else if (const auto* loop = s.as<hi::For>()) {
    read_loop(loop);
  } else if (const auto* provide = s.as<hi::Provide>()) {
    read_definition(provide);
  } else if (!s.as<hi::AssertStmt>() && !s.as<hi::Evaluate>()) {
    // Those two are Halide's checks of a buffer that does not exist, and markers for passes that do not run here.
    refuse(producers_.back(), "whole tiles, without conditions");
  }
}

void NestReader::read_loop(const hi::For* op) {
  const Expr min = closed(op->min);
  const Expr extent = closed(op->extent);
  const bool is_serial = op->for_type == hi::ForType::Serial;
  if (op->for_type == hi::ForType::GPUBlock) {
    if (!hi::is_const_zero(min)) refuse(op->name, "blocks that count from zero");
    on_block_loop(producers_.back(), op->name, extent);
    const hi::ScopedBinding range(blocks_, op->name, hi::Interval(min, hi::simplify(extent - 1)));
    return read(hi::is_const_one(extent) ? hi::LetStmt::make(op->name, 0, op->body) : op->body);
  }
  if (!is_serial && op->for_type != hi::ForType::GPUThread) refuse(op->name, "a serial loop, blocks or warpgroups");
  if (!has_producer(op->body)) {
    tile_loops_.push_back({op->name, min, constant_extent(op->name, extent), !is_serial});
    read(op->body);
    tile_loops_.pop_back();
  } else if (is_serial && kernel_.loop_extents.contains(op->name)) {
    // Parts of equal length then have a constant count.
    on_slice_loop(op->name, hi::simplify(extent, true, blocks_), [&] { read(op->body); });
  } else if (is_serial && hi::is_const_one(extent)) {
    read(hi::LetStmt::make(op->name, op->min, op->body));
  } else {
    refuse(op->name, "no tile to be computed within a loop over another tile");
  }
}

void NestReader::read_definition(const hi::Provide* op) {
  if (!hi::is_const_one(op->predicate)) refuse(op->name, "whole tiles, without conditions");
  std::vector<Expr> arguments;
  for (const Expr& argument : op->args) arguments.push_back(closed(argument));
  Definition definition{op->name};
  std::map<std::string, Expr> places;
  std::map<std::string, Expr> starts;
  std::optional<Role> outer;
  for (const TileLoop& loop : tile_loops_) {
    starts[loop.name] = places[loop.name] = hi::substitute(starts, loop.min);
    if (loop.is_over_warpgroups) definition.warpgroups = loop.extent;
    if (loop.extent == 1) continue;
    const auto is_along = [&](const Expr& argument) { return hi::expr_uses_var(argument, loop.name); };
    const auto axis = std::ranges::find_if(arguments, is_along) - arguments.begin();
    const bool is_reduced = axis == std::ssize(arguments);
    const Role role = loop.is_over_warpgroups ? Role::Warpgroup
                      : is_reduced            ? Role::Reduced
                      : axis == 0             ? Role::Row
                                              : Role::Column;
    if ((axis > 1 && !is_reduced) || (role == Role::Warpgroup && axis != 0) || (outer && role <= *outer))
      refuse(loop.name, "one loop each over columns, warpgroups, rows and a sum, in that order");
    outer = role;
    (is_reduced ? definition.reduced : axis == 0 ? definition.rows : definition.columns) *= loop.extent;
    if (role != Role::Warpgroup)
      places[loop.name] += variable(role == Role::Row ? kRow : is_reduced && definition.columns > 1 ? kDepth : kColumn);
  }
  for (const Expr& argument : arguments) definition.origin.push_back(hi::simplify(hi::substitute(starts, argument)));
  for (const Expr& value : op->values)
    definition.values.push_back(hi::simplify(hi::substitute(places, hi::substitute(lets_, value))));
  on_definition(definition);
}

}  // namespace tilewright::tensorize
