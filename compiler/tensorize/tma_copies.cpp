#include "compiler/tensorize/tma_copies.h"

namespace tilewright::tensorize {

constexpr const char* kEvictFirst = "evict_first";

void TmaCopies::prepare(Sequence& sequence) const {
  for (const SharedTile& tile : program_.tiles) {
    if (tile.tensor >= 0) sequence << isa::prefetch_map(map_of(tile));
  }
  sequence.let_exactly(kEvictFirst, isa::evict_first_policy());
}

bool TmaCopies::is_split(const SharedTile& tile) const {
  return tile.is_multicast && (tile.is_gathered() || tile.lines % (8 * program_.multicast.blocks) == 0);
}

int TmaCopies::lines_in_box(const SharedTile& tile) const {
  return tile.is_gathered() ? tile.run : tile.lines / (is_split(tile) ? program_.multicast.blocks : 1);
}

Expr TmaCopies::first_line(const SharedTile& tile) const {
  return is_split(tile) ? variable(program_.multicast.loop) * lines_in_box(tile) : 0;
}

Expr TmaCopies::map_of(const SharedTile& tile) const {
  std::vector<int> box(tile.origin.size(), 1);
  box.back() = tile.line_bytes() / unit_bytes(tile.type);
  if (tile.line_axis >= 0) box[tile.line_axis] = lines_in_box(tile);
  if (tile.load.route == TileLoad::Windows) box = {lines_in_box(tile), box.back()};
  return symbols_.tensor_map(tile.tensor, box, tile.is_operand ? tile.line_bytes() : 0, program_.directives.is_tf32,
                             tile.load.pixels);
}

std::vector<isa::Box> TmaCopies::boxes(const SharedTile& tile, const Expr& line) const {
  std::vector<isa::Box> all;
  for (int box = 0; box < tile.boxes(); ++box) {
    const std::vector<Expr> at = tile.coordinates(line, box * tile.line_bytes());
    const auto distances = at.end() - std::ssize(tile.load.pixels);
    all.push_back({map_of(tile), {at.begin(), distances}, {distances, at.end()}});
  }
  return all;
}

Stmt TmaCopies::copy(const SharedTile& tile, const std::vector<isa::Box>& boxes, const Expr& line, const Expr& slot,
                     const Expr& barrier) const {
  isa::LoadOptions options;
  if (tile.is_multicast) {
    const int blocks = program_.multicast.blocks;
    const Expr first = Halide::cast<uint32_t>(variable(program_.parts.loop) * blocks);
    options.multicast = Halide::cast<uint16_t>(Expr((1U << blocks) - 1) << first);
  }
  const auto copies = [&] {
    Sequence sequence;
    for (int box = 0; box < tile.boxes(); ++box) {
      const Expr to = tile.offset + slot * tile.stage_bytes() + box * tile.box_bytes() + line * tile.line_bytes();
      sequence << isa::tma_load(shared_address(to), boxes[box], barrier, options);
    }
    return sequence.done();
  };
  // Tiles that several blocks load take no cache policy: even `evict_normal` slows them by a tenth or more.
  const Stmt plain = copies();
  if (!program_.directives.evicts_first) return plain;
  options.policy = variable(kEvictFirst, Halide::UInt(64));
  return when(is_read_once(tile), copies(), plain);
}

Stmt TmaCopies::copy(const SharedTile& tile, const Expr& slot, const Expr& barrier) const {
  const Stmt share = tile.from_either(
      [&](const SharedTile& own) { return copy(own, boxes(own, first_line(own)), first_line(own), slot, barrier); });
  if (!tile.is_multicast || is_split(tile)) return share;
  return when(remainder(slot, program_.multicast.blocks) == variable(program_.multicast.loop), share);
}

int TmaCopies::bytes_of(const Ring& ring) const {
  int bytes = 0;
  for (const std::string& name : ring.tiles) {
    if (const SharedTile& tile = program_.shared(name); tile.tensor >= 0) bytes += tile.boxes() * tile.box_bytes();
  }
  return bytes;
}

Expr TmaCopies::is_read_once(const SharedTile& tile) const {
  const Expr& own = program_.extents[tile.feeds_rows ? 0 : 1];
  const Expr& across = program_.extents[tile.feeds_rows ? 1 : 0];
  int columns = 0;
  for (const auto& [name, held] : program_.registers) columns = std::max(columns, held.columns);
  const Expr has_one_user = across <= (tile.feeds_rows ? columns : program_.rows);
  return has_one_user || (across <= kSkinnyExtent && across < own);
}

}  // namespace tilewright::tensorize
