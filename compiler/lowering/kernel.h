// One kernel, before and after lowering.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "compiler/lowering/accumulator.h"
#include "compiler/lowering/symbols.h"
#include "compiler/packing.h"
#include "compiler/store_route.h"
#include "compiler/tile_load.h"

namespace tilewright::tensorize {
struct TileProgram;
}

namespace tilewright::lowering {

// What a Halide schedule cannot say about a tensor-core kernel.
struct TensorCoreDirectives {
  // Of a Func in shared memory that copies a tensor.
  struct Copy {
    int line_axis = -1;  // The tensor's axis that its lines step along, if it has several.
    int run = 0;         // If not 0, only so many lines at a time lie together.
    Packing packing;     // The Func reads the first element of each value's cell, and stands for the value.
    // By any route but boxes, the Func passes its stored element through a call to kCode. For windows, that is a read
    // of the first pixel with the distances as further coordinates; for vectors, a read with its guard as one.
    TileLoad load;
  };

  // Stream-K: at most so many `blocks` share out the slices, and hand over sums in `records`[block, warp, float].
  struct Stream {
    int blocks = 0;
    int records = 0;
  };

  std::map<std::string, Copy> copies;
  std::map<std::string, StoreRoute> routes;  // Of each Func that stores.
  std::optional<Stream> stream;
  ElementType operand_type = ElementType::F16;
  bool is_tf32 = false;     // Operands of f32 are rounded to it on their way to the tensor cores.
  bool persists = false;    // As many blocks as fit the device take all tasks, wave after wave,
  bool alternates = false;  // and every second wave in reverse.
  int band = 1;             // The innermost loop of tasks runs in bands this wide, so that they share operands.
  bool stores_along_rows = false;
  int staging_bytes = 0;  // Of each warp, for stores by TMA.
  bool ping_pong = false;
  bool evicts_first = false;   // Tiles that are read once.
  bool shares_scales = false;  // Of FP8: a row's four threads each load those of one slice in four.
  int warm_bytes = 0;
  int warm_slices = 0;  // Of each block, where the kernel is more than one product.
  int lead_bytes = 0;   // A kernel that warms admits the next one when it has this much left to load.
  int registers = 0;    // That each multiplying thread needs.

  Halide::Type sum_type() const {
    return is_integer(operand_type) ? Halide::Int(32) : Halide::Float(std::max(bits_of(operand_type), 32));
  }
};

// Scheduled Funcs. Loops map to hardware by their type: `gpu_lanes` to the low part of the thread's number,
// `gpu_threads` to the high part, `gpu_blocks` or `parallel` to the grid, and a block loop named kClusterLoop to
// the rank in a cluster. Code outside such a loop runs on all of its threads, and one of them makes its stores.
struct Kernel {
  Halide::Func root;
  std::vector<Expr> extents;  // Of `root`, which is evaluated only for its stores.
  int threads = 1;
  int cluster = 1;
  int blocks_per_processor = 0;  // As in LoweredKernel.
  bool warms_cache = false;
  // Only where the launch before is the operator's own and has waited: all that preceded the operator has then ended.
  bool admits_successor_at_once = false;
  // By name: loops whose extent depends on outer loops or on data, which an RDom cannot say.
  std::map<std::string, Expr> loop_extents;
  // By name: Funcs whose reduction runs over threads. Each thread accumulates on its own; then they combine.
  std::map<std::string, Accumulator> collectives;
  std::optional<TensorCoreDirectives> tensor_cores;
};

inline constexpr const char* kClusterLoop = "part";
// Where a copy's values come from a table, its Func passes the element that it reads through a call of this name.
inline constexpr const char* kCode = "code";
// A Func in registers has one copy for each value of an argument with one of these names.
inline constexpr const char* kLaneArgument = "lane";

// What the back ends define for each thread.
inline constexpr const char* kBlockNumber = "block";
inline constexpr const char* kThreadNumber = "thread";
inline constexpr const char* kSharedBase = "shared";

struct SharedMemory {
  std::map<std::string, int> offsets;
  int bytes = 0;

  int reserve(const std::string& name, int size, int alignment = kVectorBytes) {
    const auto [entry, is_new] = offsets.emplace(name, (bytes + alignment - 1) / alignment * alignment);
    if (is_new) bytes = entry->second + size;
    return entry->second;
  }
};

// The program of one thread.
struct LoweredKernel {
  std::string name;
  Stmt body;
  plan::Formula blocks;
  int threads = 1;
  int cluster = 1;
  int blocks_per_processor = 0;  // What the assembler must leave registers for; 0 lets it choose.
  SharedMemory shared;
  std::vector<Symbol> arguments;
  std::set<int> aligned;                                // Tensors taken to start at a multiple of kVectorBytes.
  std::shared_ptr<const tensorize::TileProgram> tiles;  // What it was made from, if it uses tensor cores.
};

// A Func under exactly this name; Halide's constructor would number it, differently in each run.
Halide::Func named_func(const std::string& name);
// Innermost first.
Halide::RDom named_domain(const std::vector<std::pair<std::string, Expr>>& loops);
// The value of an update that runs over `domain`, whether or not it uses it.
Expr over_domain(const Halide::RDom& domain, const Expr& value);
inline constexpr const char* kOverDomain = "over_domain";
// Sets the extent of `loop`, in an update of `func`, to an expression of that update's variables.
void set_loop_extent(Kernel& kernel, const Halide::Func& func, int update, const Halide::RVar& loop,
                     const Expr& extent);

}  // namespace tilewright::lowering
