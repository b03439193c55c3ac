// The names by which one kernel knows tensors, sizes and scalars, and the launch arguments behind them.
#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/lowering/halide.h"
#include "compiler/planning/reshape.h"

namespace tilewright::lowering {

// Vector and TMA accesses need a dense tensor's address to be a multiple of this.
inline constexpr int kVectorBytes = 16;

struct Symbol {
  std::string name;
  Type type;  // Handle for a pointer or a tensor map.
  plan::Argument argument;
  int tensor = -1;  // The owner of the memory that it points to.
};

class Symbols {
 public:
  // `size_multiples` has, for each size, what the kernel may assume to divide it.
  Symbols(const planning::Program& program, std::vector<int64_t> size_multiples);

  const planning::Program& program() const { return program_; }

  // An expression of sizes as an int32, at least 0. Throws UserError where it may pass plan::kMaxExtent.
  Expr extent(const ir::Expr& sizes);
  Expr scalar(int parameter);
  Expr formula(const std::string& name, const plan::Formula& formula, Type type = Halide::Int(32));
  // The reverse, for an expression of `extent`s and `formula`s.
  plan::Formula to_formula(const Expr& expr) const;

  // Each view has a name of its own; `memory` is its owner's.
  std::string name(int tensor);
  int tensor_named(const std::string& name) const { return tensors_.at(name); }
  std::string memory(int tensor);
  Type unit_type(int tensor) const;
  // In addressable units.
  std::vector<Expr> shape(int tensor);
  Expr offset(int tensor, const std::vector<Expr>& coordinates);
  // The factors of a dense tensor's stride along `axis`.
  std::vector<Expr> stride_factors(int tensor, size_t axis);
  // Along a merged axis of a strided tensor, `offset` adds gaps to those strides. This divides each, in units.
  int gap_multiple(int tensor) const;
  Expr tensor_map(int tensor, const std::vector<int>& box, int swizzle_bytes, bool rounds_to_tf32 = false,
                  const std::vector<plan::PixelAxis>& pixels = {});

  // For accesses of so many units at once; 0 stands for kVectorBytes.
  void rely_on_alignment(int tensor, int units = 0);
  // For addresses that step along the last axis by plain bytes.
  void rely_on_whole_rows(int tensor);
  // What the strides of strided tensors must satisfy, by message.
  const std::map<std::string, plan::Formula>& conditions() const { return conditions_; }
  const std::set<int>& aligned() const { return aligned_; }
  const std::vector<Symbol>& all() const { return symbols_; }

 private:
  Expr add(Symbol symbol);

  // strides.cpp
  int vector_units(int tensor) const;
  int stride_multiple(int owner, size_t axis) const;
  std::vector<Expr> passed_stride(int owner, size_t axis);  // As factors.
  // The stride of a group's axes taken as one, which requires that they have no gaps between them.
  plan::Formula even_stride(int owner, const planning::AxisGroup& group);
  std::vector<plan::Formula> byte_strides(int tensor);  // Of each axis but the last, for a tensor map.

  const planning::Program& program_;
  std::vector<int64_t> size_multiples_;
  std::vector<Symbol> symbols_;
  std::vector<std::pair<ir::Expr, Expr>> extents_;
  std::map<std::string, int> tensors_;
  std::set<int> aligned_;
  std::map<std::string, plan::Formula> conditions_;
};

}  // namespace tilewright::lowering
