#include "schedules/families/ranking/row_work.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/planning/bounds.h"

namespace tilewright::schedules {

using namespace planning;
using ir::Expr;

constexpr int kSearchThreads = 256;

RowWork::RowWork(Program& program, std::vector<ir::Loop> rows, int threads, Launches& launches)
    : program_(program), nest_{std::move(rows), {}}, threads_(threads), launches_(launches) {}

RowWork RowWork::before(const std::vector<ir::Loop>& more_rows, int threads) const {
  return {program_, joined(rows(), more_rows), threads, launches_};
}

int RowWork::add_tensor(const std::string& name, ElementType type, const std::vector<Expr>& shape) {
  return is_block() ? program_.add_temporary(name, type, shape, Place::Shared)
                    : program_.add_temporary(name, type, joined(extents_of(rows()), shape));
}

Expr RowWork::read(int tensor, const std::vector<Expr>& at) const {
  return program_.read(tensor, program_.is_shared(tensor) ? at : joined(indices_of(rows()), at));
}

Store RowWork::store(int tensor, const std::vector<Expr>& at, const Expr& value) const {
  return {tensor, read(tensor, at)->operands, value};
}

Expr RowWork::simplified(const Expr& value, const std::vector<ir::Loop>& loops) const {
  const ir::Statement statement{.loops = joined(rows(), loops), .value = value};
  return bounds_in(program_, statement).simplify(value);
}

void RowWork::add(const Phase& phase) {
  if (is_block()) return nest_.phases.push_back(phase);
  launches_.push_back(launch_of(program_, {joined(rows(), phase.spread), {{.stores = phase.stores}}}));
}

void RowWork::add_searches(const ir::Loop& element, const std::vector<Store>& stores) {
  if (is_block()) return add({.spread = {element}, .stores = stores});
  const int64_t most = std::clamp<int64_t>(Bounds(program_).most(element.extent), 1, kSearchThreads);
  const Tiling tiling{.lanes = rows().empty() ? kSearchThreads : static_cast<int>(std::bit_ceil<uint64_t>(most)),
                      .threads = kSearchThreads,
                      .depth = program_.target.is_host() ? 1 : 4};
  launches_.push_back(
      TiledNest{with_enough_in_a_block(program_, {joined(rows(), {element}), {{.stores = stores}}}), tiling});
}

void RowWork::finish() {
  if (is_block())
    launches_.push_back(TiledNest{nest_, {.along = 1, .lanes = threads_, .threads = threads_, .depth = 4}});
}

bool reads_shared(const Program& program, const Expr& root) {
  return ir::any_node(root, [&](const Expr& expr) { return expr->op == ir::Op::Read && program.is_shared(expr->id); });
}

}  // namespace tilewright::schedules
