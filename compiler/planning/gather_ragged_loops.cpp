#include <algorithm>
#include <span>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/masks.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// An assignment whose loops are the axes of its target, but for one that data ends, and perhaps one over sequences.
struct Ragged {
  std::vector<ir::Loop> axes;
  ir::Loop member;
  ir::Loop row;  // The axis along which the members lie,
  Expr offset;   // from here on.
  std::optional<ir::Loop> sequence;
};

std::optional<Ragged> as_ragged(Program& program, const ir::Statement& statement) {
  std::vector<ir::Loop> left = statement.loops;
  const auto is_ragged = [](const ir::Loop& loop) { return !ir::is_size_expr(loop.extent); };
  if (statement.kind != ir::Statement::Kind::Assign || std::ranges::count_if(left, is_ragged) != 1 ||
      program.owners_read(statement).contains(program.owner(statement.target))) {
    return std::nullopt;
  }
  Ragged found{.member = *std::ranges::find_if(left, is_ragged)};
  std::erase_if(left, is_ragged);
  const std::vector<Expr> shape = program.tensor(statement.target).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr& position = statement.indices[axis];
    const auto own = std::ranges::find_if(left, [&](const ir::Loop& loop) { return is_index(position, loop.index); });
    if (own != left.end() && same_value(own->extent, shape[axis])) {
      found.axes.push_back(*own);
      left.erase(own);
    } else if (!found.offset && slope(position, found.member.index) == 1) {
      found.row = found.axes.emplace_back(program.add_loop(shape[axis]));
      found.offset = ir::rewrite(ir::substitute(position, {{found.member.index, ir::integer(0)}}), folded);
    } else {
      return std::nullopt;
    }
  }
  if (!found.offset || left.size() > 1) return std::nullopt;
  if (left.empty()) return is_number(found.offset, 0) ? std::optional(found) : std::nullopt;
  found.sequence = left[0];
  // Of the sequences that write one element, the last must do so last.
  const bool is_in_order = found.member.extent->free_indices == std::vector{left[0].index};
  return is_in_order && loops_used(found.offset, found.axes).empty() ? std::optional(found) : std::nullopt;
}

// The definition that a let has at the end of `earlier`, if it could be computed again there.
const ir::Statement* definition_of(const Program& program, std::span<const ir::Statement> earlier, int tensor) {
  std::set<int> written;
  for (auto statement = earlier.rbegin(); statement != earlier.rend(); ++statement) {
    written.insert(program.owner(statement->target));
    if (!written.contains(program.owner(tensor))) continue;
    const bool is_whole = statement->target == tensor && statement->kind == ir::Statement::Kind::Define &&
                          program.tensor(tensor).role == ir::Role::Let;
    const auto has_changed = [&](int source) { return written.contains(source); };
    return is_whole && std::ranges::none_of(program.owners_read(*statement), has_changed) ? &*statement : nullptr;
  }
  return nullptr;
}

// Puts a packed assignment, and the lets that it reads, in terms of the rows of its target.
class Gatherer {
 public:
  Gatherer(Program& program, const Ragged& ragged, std::span<const ir::Statement> earlier)
      : program_(program), ragged_(ragged), earlier_(earlier), row_(ir::index(ragged.row.index)) {}

  ir::Statements gathered(const ir::Statement& statement, const Expr& old) {
    const Expr& value = statement.value;
    const ir::Loop& sequence = *ragged_.sequence;
    const Expr is_its = in_range({row_ - ragged_.offset}, {ragged_.member.extent});
    const ir::Loop other = program_.add_loop(sequence.extent);
    const Expr own = ir::substitute(choose(is_its, ir::index(sequence.index), ir::integer(-1)),
                                    {{sequence.index, ir::index(other.index)}});
    const int writers = program_.add_temporary("sequence", ElementType::I32, {ragged_.row.extent});
    out_.push_back(program_.define(writers, {ragged_.row}, ir::reduce(Op::MaxOver, other.index, other.extent, own)));
    const Expr writer = program_.read(writers, {row_});
    const Expr member = row_ - ir::substitute(ragged_.offset, {{sequence.index, writer}});
    turn_ = {{sequence.index, writer}, {ragged_.member.index, member}};

    const Expr inside = with_lets_by_row(value);
    const Expr is_written = less(ir::integer(-1), writer);
    const Expr fits = limit_ ? less(member, limit_) : ir::boolean(true);
    out_.push_back(program_.define(statement.target, ragged_.axes, choose(both(is_written, fits), inside, old)));
    const Expr outside = limit_ ? at_row(past_the_lets(value)) : old;
    if (ir::equal(outside, old)) return out_;

    // A sequence may be longer than the lets. This loop has no turns otherwise; its index keeps all work inside it.
    const ir::Loop once = program_.add_loop(ir::cast(ElementType::I64, both(is_written, negated(fits))));
    program_.typical_extents[once.index] = ir::integer(0);
    ir::Statement& rest = out_.emplace_back(statement);
    rest.loops = joined(ragged_.axes, {once});
    rest.indices = indices_of(ragged_.axes);
    rest.value = ir::substitute(outside, {{ragged_.row.index, row_ + ir::index(once.index)}});
    return out_;
  }

 private:
  Expr is_within_lets() const { return less(ir::index(ragged_.member.index), limit_); }

  Expr at_row(const Expr& root) const {
    return ir::rewrite(ir::substitute(root, turn_), [&](const Expr& expr) {
      return expr->type == ElementType::I64 && same_value(expr, row_) ? row_ : expr;
    });
  }

  Expr past_the_lets(const Expr& root) const {
    return assuming({negated(is_within_lets())}, ir::rewrite(root, [&](const Expr& expr) {
                      return expr->op == Op::Read && member_axis(expr) ? ir::number(0, expr->type) : expr;
                    }));
  }

  std::optional<size_t> member_axis(const Expr& read) const {
    const ir::Tensor& tensor = program_.tensor(read->id);
    for (size_t axis = 0; tensor.role == ir::Role::Let && axis < tensor.shape.size(); ++axis) {
      if (is_index(read->operands[axis], ragged_.member.index) && (!limit_ || same_value(limit_, tensor.shape[axis])))
        return axis;
    }
    return std::nullopt;
  }

  Expr with_lets_by_row(const Expr& root) {
    const Expr moved = ir::rewrite(root, [&](const Expr& expr) { return expr->op == Op::Read ? by_row(expr) : expr; });
    return at_row(limit_ ? assuming({is_within_lets()}, moved) : moved);
  }

  Expr by_row(const Expr& read) {
    const auto along = member_axis(read);
    const ir::Statement* let = along ? definition_of(program_, earlier_, read->id) : nullptr;
    if (!let) return read;
    limit_ = program_.tensor(read->id).shape[*along];
    std::map<int, Expr> fixed;
    std::vector<ir::Loop> loops;
    std::vector<Expr> at;
    for (size_t axis = 0; axis < let->loops.size(); ++axis) {
      const ir::Loop& own = let->loops[axis];
      const Expr& place = read->operands[axis];
      const bool is_sequence =
          is_index(place, ragged_.sequence->index) && same_value(own.extent, ragged_.sequence->extent);
      if (axis == *along || is_sequence) fixed[own.index] = place;
      if (is_sequence) continue;
      loops.push_back(axis == *along ? ragged_.row : own);
      at.push_back(axis == *along ? row_ : place);
    }
    const Expr key = ir::substitute(program_.read(read->id, indices_of(let->loops)), fixed);
    if (!moved_.contains(key)) {
      const Expr value = with_lets_by_row(ir::substitute(let->value, fixed));
      const ir::Tensor tensor = program_.tensor(read->id);
      moved_[key] = program_.add_temporary(tensor.name, tensor.type, extents_of(loops));
      out_.push_back(program_.define(moved_[key], loops, value));
    }
    return program_.read(moved_[key], at);
  }

  Program& program_;
  const Ragged& ragged_;
  std::span<const ir::Statement> earlier_;
  Expr row_;
  std::map<int, Expr> turn_;  // The sequence and the member that write the row last.
  Expr limit_;                // How many members the lets have.
  ir::ExprMap<int> moved_;
  ir::Statements out_;
};

}  // namespace

void gather_ragged_loops(Program& program, ir::Statements& statements) {
  std::set<int> reduced;  // The tensors that follow from a reduction.
  ir::Statements out;
  for (size_t i = 0; i < statements.size(); ++i) {
    const ir::Statement& statement = statements[i];
    const bool reduces = ir::any_node(statement.value, [&](const Expr& expr) {
      return expr->type == ElementType::F32 &&
             (ir::is_reduction(expr->op) || (expr->op == Op::Read && reduced.contains(expr->id)));
    });
    if (reduces) reduced.insert(statement.target);
    const auto ragged = reduces ? as_ragged(program, statement) : std::nullopt;
    const Expr before = ragged ? program.read(statement.target, indices_of(ragged->axes)) : nullptr;
    if (!ragged || before->type != statement.value->type) {
      out.push_back(statement);
      continue;
    }
    const Expr old = starts_at_zero(program, statements, i) ? ir::number(0, before->type) : before;
    if (ragged->sequence) {
      const ir::Statements own = Gatherer(program, *ragged, out).gathered(statement, old);
      out.insert(out.end(), own.begin(), own.end());
    } else {
      const ir::Loop& member = ragged->member;
      const Expr value = choose(less(ir::index(member.index), member.extent), statement.value, old);
      out.push_back(program.define(statement.target, ragged->axes,
                                   ir::substitute(value, {{member.index, ir::index(ragged->row.index)}})));
    }
  }
  statements = std::move(out);
  drop_unread_values(program, statements);
}

}  // namespace tilewright::planning
