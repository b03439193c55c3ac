#include "compiler/planning/region.h"

#include <algorithm>
#include <set>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/flatten_rows.h"
#include "compiler/planning/groups.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/merge_axes.h"
#include "compiler/planning/product_forms.h"
#include "compiler/planning/row_order.h"
#include "compiler/planning/scatters.h"
#include "compiler/planning/work.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// A smaller group cannot fill a row's vectors.
constexpr double kLeastGroup = 16;
// Of a row whose blocks are reduced in its own launch, by the threads of one block; and of such a block.
constexpr double kLongestBlockedRow = 1 << 16;
constexpr int64_t kLongestBlock = 256;
// Of the items that several rows of one item may search between them, each for itself.
constexpr double kMostRepeatedSearch = 4096;

const Store* store_in(const Phase& phase, int tensor) {
  const auto found = std::ranges::find(phase.stores, tensor, &Store::tensor);
  return found == phase.stores.end() ? nullptr : &*found;
}

std::optional<int64_t> parity_of(const Expr& position) {
  if (const auto value = constant_of(position)) return *value & 1;
  const auto is_even = [](const Expr& factor) { return constant_of(factor).value_or(1) % 2 == 0; };
  if (position->op == Op::Mul && std::ranges::any_of(position->operands, is_even)) return 0;
  const auto added = position->op == Op::Add ? constant_of(position->operands[1]) : std::nullopt;
  const auto rest = added ? parity_of(position->operands[0]) : std::nullopt;
  return rest ? std::optional((*rest ^ *added) & 1) : std::nullopt;
}

// Threads that suit a few short reductions would be far too few for so many results.
bool dwarfs_reductions(const Program& program, const Nest& nest, const std::vector<ir::Loop>& spread) {
  constexpr double kManyResults = 1 << 16;
  constexpr double kMostResultsForTerm = 64;
  Bounds bounds(program);
  const double results = bounds.most(extents_of(spread));
  if (program.target.is_host() || results < kManyResults) return false;
  return std::ranges::all_of(row_reductions(program, nest), [&](const Expr& reduction) {
    return work_of(bounds, {}, reduction) * kMostResultsForTerm < results;
  });
}

// Without the first loop, which has one turn.
ir::Statement without_lone_batch(ir::Statement statement) {
  const int batch = statement.loops[0].index;
  statement.loops.erase(statement.loops.begin());
  transform(statement, [&](const Expr& root) { return ir::substitute(root, {{batch, ir::integer(0)}}); });
  return statement;
}

}  // namespace

Region::Region(Program& program, const ir::Statement& seed) : program_(&program), nest_(nest_of(seed)) {
  const std::optional<Store> scatter = unordered_store(seed);
  if (!scatter) return;
  scattered_.insert(program.owner(seed.target));
  nest_.phases[0].stores = {*scatter};
  if (!has_reduction(scatter->guard)) return;
  // A row searches once for all of its elements.
  nest_.rows = loops_used(scatter->guard, seed.loops);
  std::vector<ir::Loop> spread = seed.loops;
  std::erase_if(spread, [&](const ir::Loop& loop) { return is_loop_of(nest_.rows, loop.index); });
  if (!spread.empty()) nest_.phases = {{}, {.spread = spread, .stores = {*scatter}}};
}

std::optional<Region> Region::with(const ir::Statement& next) const {
  const bool scatters = unordered_store(next).has_value();
  if (!scatters && (next.kind != ir::Statement::Kind::Define || writes(*program_, nest_, next.target))) return {};
  const ir::Statement statement = in_flat_rows(scatters ? next : in_groups(next));
  Store store = scatters ? *unordered_store(statement) : store_of(statement);
  if (scatters && (!admits_scatter(store, statement) || repeats_long_search(next))) return {};
  const auto renamed = match_rows(statement);
  if (!renamed) return {};
  std::vector<ir::Loop> spread;
  std::ranges::copy_if(statement.loops, std::back_inserter(spread),
                       [&](const ir::Loop& loop) { return !renamed->contains(loop.index); });
  if (!spread.empty() && (!has_rows_of_own() || dwarfs_reductions(*program_, nest_, spread))) return {};
  if (!spread.empty() && has_reduction(statement.value) && (scatters || !reduces_blocks_of_row(statement, spread)))
    return {};
  if (!loops_used(store.guard, spread).empty()) return {};
  // A product would otherwise take its tile for a box within the tensor.
  if (scatters && !has_rows_of_own() && !row_reductions(*program_, nest_).empty())
    store.guard = both(store.guard, in_range(store.indices, program_->tensor(store.tensor).shape));

  Region grown = *this;
  Phase& phase = grown.phase_over(spread);
  Renaming indices = *renamed;
  for (size_t i = 0; i < spread.size(); ++i) indices[spread[i].index] = ir::index(phase.spread[i].index);
  bool is_available = true;
  const ir::Rewriter written_out = [&](const Expr& expr) {
    if (!is_read(expr) || !writes(*program_, nest_, expr->id)) return expr;
    if (Expr shared = grown.read_of_block(expr, phase)) return shared;
    const Store* source = store_in(nest_.phases[0], expr->id);
    if (!source) source = store_in(phase, expr->id);
    is_available = is_available && source && same_values(expr->operands, source->indices);
    return is_available ? ir::cast(program_->tensor(expr->id).type, source->value) : expr;
  };
  for (Expr& index : store.indices) index = ir::rewrite(ir::substitute(index, indices), written_out);
  for (Expr* root : {&store.value, &store.guard}) *root = ir::rewrite(ir::substitute(*root, indices), written_out);
  if (!is_available || (has_reduction(statement.value) && store.value->reduction_depth > kMaxChainedReductions))
    return {};
  phase.stores.push_back(store);
  if (!spread.empty() && has_reduction(statement.value)) grown.share(phase, store);
  if (scatters) grown.scattered_.insert(program_->owner(store.tensor));
  const auto is_scattered = [&](int tensor) { return scattered_.contains(tensor); };
  if (!scattered_.empty() && std::ranges::any_of(program_->owners_read(statement), is_scattered)) return {};
  const bool is_sound = node_count(store.value) <= kMaxFusedNodes && grown.is_safe_in_place() &&
                        can_share_launch(*program_, row_reductions(*program_, grown.nest_), nest_.rows);
  return is_sound ? std::optional(grown) : std::nullopt;
}

std::optional<Region> Region::with_stranger(const ir::Statement& statement) const {
  Region open = *this;
  open.takes_strangers_ = has_rows_of_own();
  std::optional<Region> grown = open.with(statement);
  if (grown) grown->takes_strangers_ = false;
  return grown;
}

Nest Region::finish(const std::function<bool(int)>& is_needed) const {
  Nest nest = nest_;
  for (Phase& phase : nest.phases) {
    std::erase_if(phase.stores, [&](const Store& store) {
      return program_->tensor(store.tensor).role == ir::Role::Let && !program_->is_shared(store.tensor) &&
             !is_needed(store.tensor);
    });
  }
  std::erase_if(nest.phases, [](const Phase& phase) { return phase.stores.empty(); });
  order_rows_like_results(nest);
  merge_loops(*program_, nest);
  walk_like_reductions(*program_, nest);
  return nest;
}

// Where the last row is a group of one of the statement's loops, as in `scale[i, j / 128]`, that loop is split.
ir::Statement Region::in_groups(const ir::Statement& statement) const {
  if (nest_.rows.empty() || statement.loops.size() < nest_.rows.size() || !has_rows_of_own()) return statement;
  const size_t position = nest_.rows.size() - 1;
  const Expr& groups = nest_.rows[position].extent;
  const ir::Loop& loop = statement.loops[position];
  int64_t length = 0;
  for_each_node(statement, [&](const Expr& expr) {
    if (is_read(expr) && !expr->operands.empty() && writes(*program_, nest_, expr->id))
      length = group_length(expr->operands.back(), loop.index).value_or(length);
  });
  if (length == 0 && position == 0 && is_number(statement.loops[0].extent, 1)) {
    // The groups of a batch of one may have no index for it.
    const ir::Statement alone = without_lone_batch(statement);
    const ir::Statement grouped = in_groups(alone);
    return grouped.loops.size() > alone.loops.size() ? grouped : statement;
  }
  if (length == 0 || !same_value(groups * length, loop.extent)) return statement;
  const std::vector<Expr> inner = ir::extents_of({statement.loops.begin() + position + 1, statement.loops.end()});
  if (static_cast<double>(length) * Bounds(*program_).most(inner) < kLeastGroup) return statement;
  return split_into_groups(*program_, statement, position, length, groups);
}

// Where the one row stands for several of the statement's loops, as in `scale[i * h + e]`, those are merged.
ir::Statement Region::in_flat_rows(const ir::Statement& statement) const {
  if (nest_.rows.size() != 1 || !has_rows_of_own()) return statement;
  for (size_t count = 2; count <= statement.loops.size(); ++count) {
    const std::vector<ir::Loop> merged(statement.loops.begin(), statement.loops.begin() + count);
    const std::vector<Expr> extents = extents_of(merged);
    if (!std::ranges::all_of(extents, ir::is_length) || !same_value(product(extents), nest_.rows[0].extent)) continue;
    const Expr flat = flatten(indices_of(merged), extents);
    const auto is_flat = [&](const Expr& expr) {
      return expr->type == ElementType::I64 && expr->free_indices == flat->free_indices && same_value(expr, flat);
    };
    const auto reads_row = [&](const Expr& expr) {
      return is_read(expr) && writes(*program_, nest_, expr->id) && std::ranges::any_of(expr->operands, is_flat);
    };
    if (!ir::any_node(statement.value, reads_row) && !unordered_store(statement)) continue;
    const ir::Loop row = program_->add_loop(nest_.rows[0].extent);
    const std::vector<Expr> positions = unflatten(ir::index(row.index), extents);
    Renaming parts;
    for (size_t i = 0; i < count; ++i) parts[merged[i].index] = positions[i];
    ir::Statement result = statement;
    result.loops = joined<ir::Loop>({row}, {statement.loops.begin() + count, statement.loops.end()});
    transform(result, [&](const Expr& root) {
      return ir::substitute(
          replace_outermost(root, [&](const Expr& expr) { return is_flat(expr) ? ir::index(row.index) : nullptr; }),
          parts);
    });
    return result;
  }
  return statement;
}

bool Region::repeats_long_search(const ir::Statement& scatter) const {
  const Expr guard = unordered_store(scatter)->guard;
  Bounds bounds(*program_);
  const double searches = bounds.most(extents_of(nest_.rows));
  return has_reduction(guard) &&
         searches > std::max(kMostRepeatedSearch, bounds.most(extents_of(loops_used(guard, scatter.loops))));
}

// Any row may write any element, so the region must not otherwise touch those that the scatter can reach.
bool Region::admits_scatter(const Store& store, const ir::Statement& statement) const {
  if (!has_rows_of_own() && has_reduction(store.guard)) return false;
  const int owner = program_->owner(store.tensor);
  if (!nodes_of(nest_, [&](const Expr& expr) { return is_read(expr) && program_->owner(expr->id) == owner; }).empty())
    return false;
  Bounds own(*program_);
  own.bind(statement.loops);
  for (const Phase& phase : nest_.phases) {
    Bounds others(*program_);
    others.bind(joined(nest_.rows, phase.spread));
    for (const Store& other : phase.stores) {
      bool is_apart = program_->owner(other.tensor) != owner;
      for (size_t axis = 0; other.tensor == store.tensor && axis < store.indices.size(); ++axis) {
        const Interval a = own.of(store.indices[axis]);
        const Interval b = others.of(other.indices[axis]);
        const std::optional<int64_t> parity = parity_of(store.indices[axis]);
        is_apart =
            is_apart || a.max < b.min || b.max < a.min || (parity && parity_of(other.indices[axis]) == 1 - *parity);
      }
      if (!is_apart) return false;
    }
  }
  return true;
}

// Threads that reduce a row together can also write a row together. Pointwise code and products cannot.
bool Region::has_rows_of_own() const {
  const auto reductions = row_reductions(*program_, nest_);
  return !reductions.empty() && !is_product(*program_, reductions[0], nest_.rows);
}

// As quantising a normalised row does, to find a scale for each 128 of it.
bool Region::reduces_blocks_of_row(const ir::Statement& statement, const std::vector<ir::Loop>& spread) const {
  if (program_->target.is_host() || !program_->dense || spread.size() != 1 || statement.value->reduction_depth > 1)
    return false;
  const Expr row = row_reductions(*program_, nest_)[0]->extent();
  const auto is_other = [&](const Expr& expr) {
    if (!ir::is_reduction(expr->op)) return false;
    const int64_t length = constant_of(expr->extent()).value_or(0);
    const bool has_blocks =
        static_cast<double>(length) >= kLeastGroup && length <= kLongestBlock &&
        (same_value(spread[0].extent * length, row) || same_value(spread[0].extent, ceil_div(row, length)));
    return !has_blocks || (expr->op != Op::MaxOver && expr->op != Op::MinOver);
  };
  return Bounds(*program_).most(std::vector{row}) <= kLongestBlockedRow && !ir::any_node(statement.value, is_other);
}

bool Region::reduces_blocks(const Phase& phase) const {
  return phase.spread.size() == 1 && ir::any_node(expressions_of(phase), [&](const Expr& expr) {
           return ir::is_reduction(expr->op) && ir::uses_index(expr, phase.spread[0].index);
         });
}

// A row with a shared tensor has a whole block, whose warps then take a reduction each.
void Region::share(Phase& phase, Store store) {
  const ir::Tensor tensor = program_->tensor(store.tensor);
  store.tensor = shared_copies_[store.tensor] =
      program_->add_temporary(tensor.name, tensor.type, extents_of(phase.spread), Place::Shared);
  store.indices = indices_of(phase.spread);
  phase.stores.push_back(store);
}

Expr Region::read_of_block(const Expr& read, const Phase& reader) {
  for (Phase* writer = nest_.phases.data(); writer != &reader; ++writer) {
    const Store* source = store_in(*writer, read->id);
    if (!source || !reduces_blocks(*writer) || scattered_.contains(program_->owner(read->id))) continue;
    const auto is_block = [&](const Expr& at) { return is_index(at, writer->spread[0].index); };
    const Expr block = read->operands[std::ranges::find_if(source->indices, is_block) - source->indices.begin()];
    if (!shared_copies_.contains(read->id)) share(*writer, *source);
    return program_->read(shared_copies_.at(read->id), {block});
  }
  return nullptr;
}

// What follows the reductions of a row's blocks may read them, so it joins no phase before those.
Phase& Region::phase_over(const std::vector<ir::Loop>& spread) {
  for (auto phase = nest_.phases.rbegin(); phase != nest_.phases.rend(); ++phase) {
    if (same_values(extents_of(phase->spread), extents_of(spread))) return *phase;
    if (!spread.empty() && reduces_blocks(*phase)) break;
  }
  return nest_.phases.emplace_back(Phase{.spread = program_->loops_over(extents_of(spread))});
}

// Which of the statement's loops stand for the rows.
std::optional<Region::Renaming> Region::match_rows(const ir::Statement& statement) const {
  Renaming renamed;
  bool reads_region = false;
  bool consistent = true;
  for_each_node(statement, [&](const Expr& expr) {
    if (!is_read(expr) || !writes(*program_, nest_, expr->id)) return;
    reads_region = true;
    const Store* source = nullptr;
    for (const Phase& phase : nest_.phases) source = source ? source : store_in(phase, expr->id);
    consistent = consistent && source != nullptr;
    for (size_t axis = 0; consistent && axis < expr->operands.size(); ++axis) {
      if (!is_loop_of(nest_.rows, source->indices[axis]->id)) continue;
      const Expr& position = expr->operands[axis];
      const auto loop = std::ranges::find(statement.loops, position->id, &ir::Loop::index);
      consistent = position->op == Op::Index && loop != statement.loops.end() &&
                   same_value(loop->extent, program_->tensor(expr->id).shape[axis]) &&
                   ir::equal(renamed.emplace(position->id, source->indices[axis]).first->second, source->indices[axis]);
    }
  });
  if (!reads_region) return match_rows_by_shape(statement);
  std::vector<Expr> rows;
  for (const auto& [index, row] : renamed) add_distinct(rows, row);
  const bool is_one_to_one = renamed.size() == nest_.rows.size() && rows.size() == renamed.size();
  return consistent && is_one_to_one ? std::optional(renamed) : std::nullopt;
}

// An unrelated statement joins where it shares an input, or where both are pointwise.
std::optional<Region::Renaming> Region::match_rows_by_shape(const ir::Statement& statement) const {
  if (statement.loops.size() < nest_.rows.size()) return {};
  Renaming renamed;
  for (size_t i = 0; i < nest_.rows.size(); ++i) {
    if (!same_value(statement.loops[i].extent, nest_.rows[i].extent)) return {};
    renamed[statement.loops[i].index] = ir::index(nest_.rows[i].index);
  }
  // Threads that suit the rows of a square matrix would read its columns an element at a time.
  const std::vector<ir::Loop> own_rows(statement.loops.begin(), statement.loops.begin() + nest_.rows.size());
  const auto runs_across = [](const Expr& read, const std::vector<ir::Loop>& rows) {
    return !read->operands.empty() && !loops_used(read->operands.back(), rows).empty();
  };
  const std::vector<Expr> reads = nodes_of(nest_, is_read);
  bool shares_input = false;
  for_each_node(statement, [&](const Expr& expr) {
    const auto is_alike = [&](const Expr& read) {
      const bool is_stranger = takes_strangers_ && read->free_indices.size() > nest_.rows.size() &&
                               expr->free_indices.size() > nest_.rows.size();
      return (read->id == expr->id || is_stranger) && runs_across(read, nest_.rows) == runs_across(expr, own_rows);
    };
    shares_input = shares_input || (is_read(expr) && std::ranges::any_of(reads, is_alike));
  });
  const bool is_pointwise = !has_reduction(statement.value) && row_reductions(*program_, nest_).empty();
  return shares_input || is_pointwise ? std::optional(renamed) : std::nullopt;
}

// A tensor that the region writes may be read at the element being stored, or within its row by a reduction,
// since those finish before any store.
bool Region::is_safe_in_place() const {
  const auto is_row_wide = [&](const Expr& expr) { return is_row_reduction(*program_, nest_, expr); };
  std::set<int> sources;
  for (const Expr& read : nodes_of(nest_, is_read)) sources.insert(program_->owner(read->id));
  for (const Phase& writer : nest_.phases) {
    for (const Store& store : writer.stores) {
      if (!sources.contains(program_->owner(store.tensor)) || program_->is_shared(store.tensor)) continue;
      const auto is_target = [&](const Expr& expr) {
        return is_read(expr) && program_->owner(expr->id) == program_->owner(store.tensor);
      };
      for (const Phase& reader : nest_.phases) {
        for (const Expr& root : expressions_of(reader)) {
          for (const Expr& use : outermost(root, [&](const Expr& e) { return is_target(e) || is_row_wide(e); })) {
            const bool is_own_element = &reader == &writer && use->id == store.tensor && is_read(use) &&
                                        same_values(use->operands, store.indices);
            const auto strays = [&](const Expr& expr) { return is_target(expr) && !is_in_same_row(expr, store); };
            // Where there are shared copies, the row's threads meet between phases.
            const bool is_earlier = !shared_copies_.empty() && &reader < &writer;
            if (is_read(use) && !is_earlier ? !is_own_element : ir::any_node(use, strays)) return false;
          }
        }
      }
    }
  }
  return true;
}

bool Region::is_in_same_row(const Expr& read, const Store& store) const {
  if (read->id != store.tensor) return false;
  for (size_t axis = 0; axis < store.indices.size(); ++axis) {
    const Expr& position = store.indices[axis];
    const auto is_row = [&](int index) { return is_loop_of(nest_.rows, index); };
    if (std::ranges::any_of(position->free_indices, is_row) && !ir::equal(position, read->operands[axis])) return false;
  }
  return true;
}

}  // namespace tilewright::planning
