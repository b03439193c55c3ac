// What a block of a tensor-core kernel does for one task, as operations on whole tiles.
#pragma once

#include <numeric>
#include <set>
#include <variant>

#include "compiler/lowering/hardware.h"
#include "compiler/lowering/passes.h"
#include "compiler/tensorize/limits.h"

namespace tilewright::tensorize {

using namespace lowering;

// An element's place in its tile. In shared memory, the rows are lines.
inline constexpr const char* kRow = "row";
inline constexpr const char* kColumn = "column";
// Along the axis that a product sums.
inline constexpr const char* kDepth = "depth";

// A tile in a ring: boxes side by side, each of `lines` lines of `line_bytes`.
struct SharedTile : TensorCoreDirectives::Copy {
  std::string name;
  ElementType type = ElementType::F16;
  int lines = 1;
  int length = 0;  // Of a line, in elements.
  int stages = 1;

  // A copy of part of a tensor has the coordinates at which line kRow starts, in addressable units. Those of
  // windows also depend on kColumn.
  int tensor = -1;
  std::vector<Expr> origin;
  Expr is_live;  // If defined, lines without this must be zeros. The live ones lie together.
  // Where `has_twin` is defined and true, the tile comes from the same place in the tensor `twin`.
  Expr has_twin;
  int twin = -1;
  // The copy engine fetches no less than a vector, so a shorter line lies somewhere within one.
  bool is_widened = false;
  Expr table;    // For Packing::Table: a value, from the variable kCode.
  Expr element;  // Where threads load an operand: what lies at kRow and kColumn.
  // Any other tile is one line, whose element kColumn the loading threads compute.
  Expr value;

  bool is_operand = false;
  bool feeds_rows = false;
  bool is_multicast = false;
  int ring = -1;
  int offset = 0;  // Of its first stage in shared memory.

  bool is_gathered() const { return run > 0; }
  int row_bytes() const { return length * bits_of(type) / 8; }
  // An operand's lines are swizzled, so that eight of them lie in different banks.
  int line_bytes() const { return is_operand ? std::gcd(row_bytes(), kWidestSwizzle) : row_bytes(); }
  int boxes() const { return row_bytes() / line_bytes(); }
  int box_bytes() const { return lines * line_bytes(); }
  int stage_bytes() const { return padded_stage(boxes() * box_bytes()); }
  // Where a byte of a line lies in shared memory.
  Expr byte(const Expr& slot, const Expr& line, const Expr& byte_in_row) const;
  // That come before the tile's own in each line.
  Expr skipped_bytes() const;
  // Where a byte of a line lies in the tensor.
  std::vector<Expr> coordinates(const Expr& line, const Expr& byte_in_row) const;
  // `copy` of this tile, from whichever tensor holds it.
  Stmt from_either(const std::function<Stmt(const SharedTile&)>& copy) const;
};

// Where a byte of a line of 32, 64 or 128 bytes lies in it, under the copy engine's swizzle of that width.
Expr swizzled(const Expr& line, const Expr& byte, int line_bytes);

// Tiles that are loaded together, and share their barriers.
struct Ring {
  int stages = 1;
  std::vector<std::string> tiles;
};

// Laid out as the tensor cores' results are. One of 16-bit floats is packed in pairs, which makes it an operand.
struct RegisterTile {
  Type type;
  int columns = 0;                  // 0 for one value a row, which the row's four threads all hold.
  bool is_of_one_fragment = false;  // All fragments use the same registers.
};

inline constexpr int kAllFragments = -1;

Expr add_sums(const Expr& a, const Expr& b);

// Expressions read tiles through these calls: a register tile at their own element, a shared one at a line and column.
Expr tile_call(const std::string& tile, Type type, const std::vector<Expr>& position = {});
std::optional<std::string> tile_called(const Expr& expr);
// The distinct such calls.
std::vector<Expr> tile_calls(const std::vector<Expr>& roots);

struct Operation;
using Operations = std::vector<Operation>;

// Names a value that the whole block shares.
struct Define {
  std::string name;
  Expr value;
};

// Until rings are formed.
struct Load {
  std::string tile;
};

// Takes the ring's next slot, once it is full.
struct Acquire {
  int ring = 0;
  bool is_late = false;  // It holds the slice before the loop's present one.
};

struct Release {
  int ring = 0;
  bool is_earlier = false;      // The slot before the last that was acquired.
  std::string unless_first_of;  // A loop, in whose first slice there is no such slot.
};

// Products on tensor cores, which finish together. On Hopper they run on until a Wait.
struct Mma {
  struct Operand {
    std::string tile;
    bool is_depth_major = true;
    Expr value;  // Of the rows: arithmetic on calls to `tile` and to tiles of scales.
  };
  struct Product {
    std::string sums;
    Operand rows;
    Operand columns;
  };

  std::vector<Product> products;
  int first = 0;  // The part of the operands' depth that it takes.
  int depth = 0;
  int fragment = kAllFragments;
  bool overwrites = false;
  std::string only_first_of;  // A loop, in whose later slices it adds after all.
  bool lags = false;          // It may run on into the next slice.
  bool is_late = false;       // It belongs to the slice before the loop's present one,
  std::set<int> earlier;      // and these rings have moved on since.

  bool takes(int own) const { return fragment == kAllFragments || fragment == own; }
};

// Sets every element of its targets, or of one fragment. An undefined value leaves them arbitrary.
struct Map {
  std::vector<std::string> targets;
  std::vector<Expr> values;
  int fragment = kAllFragments;
};

// Each thread updates its rows' values with each of its columns, in ascending order.
struct Reduce {
  std::vector<std::string> targets;
  std::vector<Expr> updates;
  int columns = 0;
};

// The four threads of a row merge what they have reduced.
struct Combine {
  std::vector<std::string> targets;
  Accumulator accumulator;
};

// Until only so many of the latest Mmas are still running.
struct Wait {
  int pending = 0;
};

// Warpgroups start their products one after another, so that the others' arithmetic runs meanwhile.
struct PingPong {
  bool begins = false;
};

struct Store {
  std::vector<Access> writes;
  int columns = 0;
  StoreRoute route = kDirect;
  std::array<Expr, 2> origin;  // Among all results.
  bool is_scattered = false;   // Data says where each row goes, or that it is dropped.
};

// Runs `before` at slice 0, `body` from slice `first` on, and `after` at `count`; or `otherwise` if there is no slice.
struct Loop {
  std::string slice;
  Expr count;
  int first = 0;
  Operations before, body, after, otherwise;

  std::array<Operations*, 4> parts() { return {&before, &body, &after, &otherwise}; }
  std::array<const Operations*, 4> parts() const { return {&before, &body, &after, &otherwise}; }
};

struct Operation
    : std::variant<Define, Load, Acquire, Release, Mma, Map, Reduce, Combine, Wait, PingPong, Store, Loop> {
  using variant::variant;

  template <typename Kind>
  Kind* as() {
    return std::get_if<Kind>(this);
  }
  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(this);
  }
  template <typename Visitor>
  decltype(auto) accept(Visitor&& visitor) const {
    return std::visit(visitor, static_cast<const variant&>(*this));
  }
};

// Each operation of a kind, those in loops too.
template <typename Kind, typename List, typename Visitor>
void for_each_operation(List& operations, const Visitor& visit) {
  for (auto& operation : operations) {
    if (auto* own = operation.template as<Kind>()) visit(*own);
    if (auto* loop = operation.template as<Loop>()) {
      for (auto* part : loop->parts()) for_each_operation<Kind>(*part, visit);
    }
  }
}

// The tiles that an operation touches.
struct Uses {
  std::set<std::string> reads;
  std::set<std::string> writes;

  // Whether the two must keep their order.
  bool conflicts_with(const Uses& other) const;
};
Uses uses_of(const Operation& operation);

struct TileProgram {
  // A loop over the blocks of a cluster.
  struct Spread {
    std::string loop;
    int blocks = 1;
  };

  const SharedTile* find_shared(const std::string& name) const;
  const SharedTile& shared(const std::string& name) const { return *find_shared(name); }
  SharedTile& shared(const std::string& name) { return *std::ranges::find(tiles, name, &SharedTile::name); }
  std::set<int> rings_read(const Operation& operation) const;

  // Whether the ring has a tile that comes by this route.
  bool has_route(int ring, TileLoad::Route route) const;
  bool is_filled_by_threads(int ring) const {
    return has_route(ring, TileLoad::Vectors) || has_route(ring, TileLoad::Elements);
  }
  // On Hopper.
  int loading_warps() const;

  int threads() const { return warpgroups * kWarpgroupThreads; }  // That multiply.
  int fragments() const { return rows / (kWarpgroupRows * warpgroups); }
  int cluster() const { return parts.blocks * multicast.blocks; }
  // A thread's share of a register tile, in elements.
  int elements(const RegisterTile& tile) const {
    return (tile.is_of_one_fragment ? 1 : fragments()) * (tile.columns == 0 ? 2 : tile.columns / 2);
  }
  // Whether operands pass from shared memory through registers, although the tensor cores could read them there.
  bool converts() const;
  Engine engine() const { return engine_of(directives.operand_type, directives.is_tf32, is_hopper); }
  int fragment_depth() const { return tensorize::fragment_depth(directives.operand_type); }
  Type sum_type(int lanes = 1) const { return directives.sum_type().with_lanes(lanes); }

  TensorCoreDirectives directives;
  bool is_hopper = false;
  std::vector<std::pair<std::string, Expr>> grid;  // The loops over tasks, outermost first. Data may end one.
  Spread multicast;                                // Over neighbouring tasks, which load a common tile once.
  Spread parts;                                    // Over one sum.
  Expr streamed_slices;                            // Of a whole tile, under stream-K.
  std::array<Expr, 2> extents;                     // Of all results.
  int rows = 0;
  int warpgroups = 1;
  std::vector<SharedTile> tiles;
  std::vector<Ring> rings;
  std::map<std::string, RegisterTile> registers;
  Stmt preamble;  // If defined, what the multiplying threads leave in shared memory before their first task.
  Operations body;
};

}  // namespace tilewright::tensorize
