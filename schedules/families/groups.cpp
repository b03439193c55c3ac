#include "schedules/families/groups.h"

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"
#include "schedules/product/operand_sources.h"
#include "schedules/tiling/tiling_rules.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// A copy that only sorts the rows of a matrix is skipped where they are in order already. The tiles then come from
// the matrix itself.
void skip_where_in_place(const Program& program, const Routing& routing, TiledNest& copy, TiledProduct& work) {
  Store& store = copy.nest.phases[0].stores[0];
  if (store.value->op != ir::Op::Read || store.indices.size() != 2) return;
  const int source = store.value->id;
  const ir::Tensor& matrix = program.tensor(source);
  const Expr row = program.read(routing.order, {store.indices[0]});
  if (matrix.type != program.tensor(store.tensor).type || writes(program, work.nest, source) ||
      !same_values(matrix.shape, program.tensor(store.tensor).shape) ||
      !same_values(store.value->operands, {row, store.indices[1]}) ||
      !assume_multiple(program, matrix.shape[1], program.storage(store.tensor).row_multiple, work.size_multiples)) {
    return;
  }
  for (TileRead& tile : work.tiles) tile.twin = tile.read->id == store.tensor ? source : tile.twin;
  const Expr& is_in_place = work.groups->is_in_place = equals(program.read(routing.descents, {}), ir::integer(0));
  store.value = program.read(source, {choose(is_in_place, ir::integer(-1), row), store.indices[1]});
  store.guard = ir::unary(ir::Op::Not, is_in_place);

  // Even a block that does nothing takes its time to start.
  constexpr double kManyElements = 0x1p23;
  Tiling coarse = copy.tiling;
  coarse.threads = 512;
  coarse.unroll = 8;
  if (Bounds(program).most(matrix.shape) >= kManyElements && !TilingRules(program, copy.nest).objection(coarse))
    copy.tiling = coarse;
}

// Makes the tiles of `copy`'s result come from its source, if that has aligned runs along k.
bool gather_in_product(Program& program, const TiledNest& copy, TiledProduct& work) {
  const Store& store = copy.nest.phases[0].stores[0];
  const auto tile = std::ranges::find(work.tiles, store.tensor, [](const TileRead& own) { return own.read->id; });
  if (tile == work.tiles.end() || tile->side != 0 || !is_per_element(*tile) || !is_depth_major(*tile)) return false;
  std::map<int, Expr> places;
  for (size_t axis = 0; axis < store.indices.size(); ++axis) {
    if (store.indices[axis]->op != ir::Op::Index) return false;
    places[store.indices[axis]->id] = tile->read->operands[axis];
  }
  const Expr value = ir::substitute(store.value, places);
  if (ir::any_node(value, [&](const Expr& e) { return is_read(e) && writes(program, work.nest, e->id); })) return false;
  const FlatAxis side(program, {work.products[0].axes[0]}, 0, 1);
  const FlatAxis depth(program, {work.products[0].depth}, 0, 1);
  const ElementType type = program.tensor(store.tensor).type;
  std::vector<int64_t> multiples = work.size_multiples;
  std::optional<OperandSource> source = as_vectors(program, {value, type, side, depth}, multiples);
  if (!source || !source->is_depth_major) return false;
  source->load.type = type;
  tile->source = source;
  work.size_multiples = multiples;
  return true;
}

std::optional<PreparedProduct> prepare_with_copies(Program& program, const GroupedProduct& grouped) {
  std::optional<PreparedProduct> prepared = prepare_product(program, grouped.nest);
  if (!prepared) return std::nullopt;
  TiledProduct& work = prepared->work;
  if (grouped.first) {
    // Only whole lines can be cleared past a group's end.
    const auto has_terms_as_lines = [&](const TileRead& tile) {
      return is_per_element(tile) && !is_depth_major(tile) && !is_converted(program, work, tile);
    };
    if (!std::ranges::all_of(work.tiles, has_terms_as_lines)) return std::nullopt;
    const Expr count = product(extents_of(loops_used(grouped.length, grouped.nest.rows)));
    work.groups = {.cut_depth = true, .count = count, .first = grouped.first, .length = grouped.length};
  } else {
    work.groups = {.count = grouped.routing->groups, .group = grouped.nest.rows[0]};
    if (grouped.routing->has_unwanted())
      work.groups->is_wanted = less(ir::index(work.groups->group.index), grouped.routing->groups + 1);
  }
  return prepared;
}

}  // namespace

std::optional<PreparedProduct> prepare_product(Program& program, const GroupedProduct& grouped) {
  std::optional<PreparedProduct> prepared = prepare_with_copies(program, grouped);
  if (!prepared || !grouped.routing) return prepared;
  for (TiledNest& copy : prepared->before) skip_where_in_place(program, *grouped.routing, copy, prepared->work);
  return prepared;
}

// Only Hopper has threads that do nothing but load.
std::optional<PreparedProduct> prepare_product(Program& program, const GatheringProduct& gathering) {
  if (gathering.grouped.first || program.target.capability < 90) return std::nullopt;
  std::optional<PreparedProduct> prepared = prepare_with_copies(program, gathering.grouped);
  const auto is_gathered = [&](const TiledNest& copy) { return gather_in_product(program, copy, prepared->work); };
  return prepared && std::erase_if(prepared->before, is_gathered) > 0 ? prepared : std::nullopt;
}

Launches idle_copies(Program& program, const GatheringProduct& gathering) {
  const PreparedProduct copying = *prepare_product(program, gathering.grouped);
  return is_number(copying.work.groups->is_in_place, 0) ? Launches()
                                                        : Launches(copying.before.begin(), copying.before.end());
}

TiledNest list_tiles(Program& program, const Routing& routing, TiledProduct& work) {
  enum Field { Group, First, Length, Fields };
  ProductGroups& groups = *work.groups;
  const int rows = work.tiling.tile_m * work.tiling.cluster_m;
  const Expr all_rows = work.products[0].axes[0].extent;
  groups.member = program.add_loop(ir::integer(rows));
  groups.tile = program.add_loop(least(all_rows, all_rows / rows + groups.group.extent));
  const int table = program.add_temporary("tiles", ElementType::I32, {groups.tile.extent, ir::integer(Fields)});
  const int live = program.add_temporary("tiles", ElementType::I32, {});
  const auto field = [&](Field which) {
    return program.read(table, {ir::index(groups.tile.index), ir::integer(which)});
  };
  groups.group_of_tile = field(Group);
  groups.first = field(First);
  groups.length = field(Length);
  groups.live_tiles = program.read(live, {});
  // The next group's rows would cost their loads, and zeros take the tensor cores less power.
  for (TileRead& tile : work.tiles) {
    if (tile.source)
      tile.source->extras[0] = both(tile.source->extras[0], less(ir::index(groups.member.index), groups.length));
  }

  const auto start_of = [&](const Expr& group) {
    return least(greatest(program.read(routing.starts, {group}), ir::integer(0)), all_rows);
  };
  const auto tiles_of = [&](const Expr& group) { return ceil_div(start_of(group + 1) - start_of(group), rows); };
  const ir::Loop own = program.add_loop(groups.group.extent);
  const ir::Loop other = program.add_loop(groups.group.extent);
  const Expr group = ir::index(own.index);
  const ir::Loop tile = program.add_loop(tiles_of(group));
  program.typical_extents[tile.index] = groups.tile.extent / own.extent;
  const Expr earlier =
      ir::reduce(ir::Op::Sum, other.index, other.extent,
                 choose(less(ir::index(other.index), group), tiles_of(ir::index(other.index)), ir::integer(0)));
  const Expr first = start_of(group) + ir::index(tile.index) * rows;
  const auto entry = [&](Field which, const Expr& value) {
    return Store{table, {earlier + ir::index(tile.index), ir::integer(which)}, value};
  };
  const Nest nest{{own},
                  {{.stores = {{live, {}, earlier + tile.extent, equals(group + 1, own.extent)}}},
                   {.spread = {tile},
                    .stores = {entry(Group, group), entry(First, first), entry(Length, start_of(group + 1) - first)}}}};
  return {nest, {.along = 1, .lanes = 64, .threads = 64, .depth = 4}};
}

}  // namespace tilewright::schedules
