// One kernel, before and after lowering.
#pragma once

#include <map>
#include <optional>

#include "compiler/lowering/accumulator.h"
#include "compiler/lowering/symbols.h"

namespace tilewright::lowering {

// What a Halide schedule cannot say about a tensor-core kernel. The root's first two arguments are the rows and
// the columns of the tensor cores' result, and the others are batches.
struct TensorCoreDirectives {
  // A Func that copies a tensor at the same coordinates.
  struct Staged {
    int tensor = 0;
    bool is_rows = false;
    int axis = 0;
    int depth_axis = -1;
    int group = 1;
  };

  // Stream-K: at most so many `blocks` share out the steps, and hand over sums in `records`[block, warp, float].
  struct Stream {
    int blocks = 0;
    int records = 0;
  };

  std::map<std::string, Staged> staged;
  std::optional<Stream> stream;
  ElementType operand_type = ElementType::F16;
  // Through shared memory, a block takes one tile. Otherwise as many as fit the device take tiles in turn.
  enum class Store { Shared, Direct, Tma, Deferred } store = Store::Shared;
  bool stores_along_rows = false;
  int band = 1;  // The innermost tile loop runs in bands this wide, so that blocks close in time share operands.
  bool overlap_conversion = false;
  bool evicts_first = false;  // Tiles that are read once.
  int warm_bytes = 0;
  int lead_bytes = 0;  // A kernel that warms admits the next one when it has this much left to load.
  int registers = 0;   // That each multiplying thread needs.

  Halide::Type sum_type() const { return is_integer(operand_type) ? Halide::Int(32) : Halide::Float(32); }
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
// Blocks of a cluster that take neighbouring tiles of a product.
inline constexpr const char* kMulticastLoop = "peer";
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
  std::set<int> aligned;  // Tensors taken to start at a multiple of kVectorBytes.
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
