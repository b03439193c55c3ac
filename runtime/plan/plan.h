// A compiled operator as data: what the compiler writes, the database stores and the runtime launches.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/plan/element_type.h"
#include "runtime/plan/formula.h"

namespace tilewright::plan {

// Loop counters are 32-bit, with room for tiles that overhang. Offsets are 64-bit.
inline constexpr int64_t kMaxExtent = (int64_t{1} << 31) - (int64_t{1} << 24);
inline constexpr int64_t kMaxElements = int64_t{1} << 48;  // Of one tensor.
inline constexpr int kMaxRank = 8;

enum class Role { Input, Const, InOut, Output, Scalar };

struct Parameter {
  std::string name;
  Role role = Role::Input;
  ElementType type = ElementType::F32;
  // In elements. A 4-bit tensor is passed as bytes, its last axis halved and rounded up.
  std::vector<Formula> shape;
  bool optional = false;  // Never read, so the caller may leave it out.
};

// Holds where `formula` is not 0. `message` says, for a person, what must hold.
struct Condition {
  Formula formula;
  std::string message;
};

// What all variants of one operator share.
struct Signature {
  std::string name;
  std::vector<std::string> sizes;
  std::vector<Parameter> parameters;    // Inputs in the order of declaration, then outputs.
  std::vector<Condition> requirements;  // A call that breaks one is an error: an argmax over nothing.
};

// A parameter's first element, or a place in the workspace.
struct Pointer {
  static constexpr int kWorkspace = -1;
  int parameter = kWorkspace;
  Formula byte_offset;
};

// In im2col mode, a copy visits every `step`th place from `lower` to the axis's last one plus `upper`, and then moves
// on along the next axis. At each place it reads at a distance that the instruction gives.
struct PixelAxis {
  int lower = 0;
  int upper = 0;
  int step = 1;
};

// The recipe for a TMA descriptor. Axes are innermost first; reads out of range give zeros.
struct TensorMap {
  int element_bytes = 0;
  std::vector<Formula> extents;       // May evaluate to 0, when the kernel makes no use of the map.
  std::vector<Formula> byte_strides;  // Of every axis but the innermost.
  std::vector<int> box;               // In im2col mode, the channels and the pixels of one copy.
  int swizzle_bytes = 0;              // 0, 32, 64 or 128.
  bool rounds_to_tf32 = false;        // The elements are f32, and are rounded as they are loaded, with ties to even.
  std::vector<PixelAxis> pixels;      // In im2col mode, each axis between the channels and the images.
};

struct Argument {
  enum class Kind {
    Pointer,    // `pointer`
    TensorMap,  // `map` over `pointer`, by value.
    Int32,      // `value`
    Int64,      // `value`
    Scalar,     // Parameter `scalar`, as the language computes with it: int64 (bool too), float, or double for f64.
  };

  Kind kind = Kind::Int32;
  Pointer pointer;
  TensorMap map;
  Formula value;
  int scalar = 0;
};

// One kernel launch on a one-dimensional grid; skipped where `blocks` is 0 or less.
// On `host`, `entry` is `int entry(void** arguments)`, called once for each block, from any thread.
// Its arguments are pointers to the values, as for cuLaunchKernel, and then one to the block's int32 number.
struct Launch {
  std::string entry;
  Formula blocks;
  int threads = 1;
  int cluster = 1;       // Blocks in a cluster.
  int shared_bytes = 0;  // Dynamic shared memory.
  bool overlap = false;  // The kernel waits for its predecessor itself (programmatic dependent launch).
  std::vector<Argument> arguments;
  int registers = 0;  // As the assembler reported them.
  int spill_bytes = 0;
};

// One variant. Launches run in order on one stream; the workspace is 256-byte aligned and holds garbage at first.
struct Plan {
  std::vector<Condition> preconditions;  // Where one fails, the next stored variant is tried.
  // Each size must be a multiple of its entry here, as `preconditions` also says.
  std::vector<int64_t> size_multiples;
  Formula workspace_bytes;
  std::vector<Launch> launches;
};

// The code of all of a plan's launches.
struct Code {
  std::string binary;  // A cubin, or a shared object on `host`.
  std::string ptx;     // For the driver to compile, on a card that cannot run `binary`.
};

}  // namespace tilewright::plan
