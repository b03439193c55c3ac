// An operator on its way to launches: its tensors and where each lives, and the sizes that it must serve.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "compiler/planning/approximation.h"
#include "compiler/planning/shared_list.h"
#include "compiler/problem.h"

namespace tilewright::planning {

enum class Place { Parameter, Workspace, Shared };

struct Storage {
  Place place = Place::Parameter;
  int owner = 0;         // The tensor whose memory this is; another one for a view.
  int row_multiple = 1;  // Rows are padded to a multiple of this many elements.
};

class Program {
 public:
  // `problem` must outlive it. `dense` code may assume that parameters are aligned, with a contiguous last axis.
  Program(const Problem& problem, bool dense);

  // As it was written. Its tensors are the first ones here.
  const ir::Operator& source() const { return *source_; }
  ir::Expr with_fixed_sizes(const ir::Expr& root) const;
  SizePoint largest_sizes() const;
  // Whether no call takes an expression of sizes past plan::kMaxExtent, even where their ranges would.
  bool is_limited(const ir::Expr& extent) const { return limited_->contains(extent); }

  int tensor_count() const { return static_cast<int>(tensors_.size()); }
  const ir::Tensor& tensor(int id) const { return tensors_[id]; }
  const Storage& storage(int id) const { return storage_[id]; }
  int owner(int id) const { return storage(id).owner; }
  bool is_dense(int id) const { return dense || storage(id).place != Place::Parameter; }
  bool is_strided(int id) const { return takes_views && storage(id).place == Place::Parameter; }
  bool is_shared(int id) const { return storage(id).place == Place::Shared; }
  bool has_shared_tensors() const { return has_shared_tensors_; }
  std::set<int> owners_read(const ir::Statement& statement) const;

  int add_temporary(const std::string& name, ElementType type, std::vector<ir::Expr> shape,
                    Place place = Place::Workspace, int row_multiple = 1);
  // The memory of `of` under another type or shape.
  int view(int of, ElementType type, const std::vector<ir::Expr>& shape);
  // Each step tries its schedules on copies of the program. After this, a copy's cost does not grow with the operator.
  void freeze();

  int index_count() const { return index_count_; }
  ir::Loop add_loop(ir::Expr extent);
  std::vector<ir::Loop> loops_over(const std::vector<ir::Expr>& shape);

  ir::Expr read(int tensor, std::vector<ir::Expr> indices) const;
  // `root`, reading the tensor `to` in place of `from`.
  ir::Expr redirect(const ir::Expr& root, int from, int to) const;
  // `target[loops] = value`
  ir::Statement define(int target, const std::vector<ir::Loop>& loops, const ir::Expr& value) const;

  std::vector<SizeRange> sizes;
  Target target;
  bool allow_atomics;
  bool dense;
  // Whether the other strides of `dense` parameters are passed at launch. Only lowering heeds it, so that a schedule
  // has the same launches for views as for contiguous tensors.
  bool takes_views = false;
  // A tensor map cannot walk merged axes that have gaps between them.
  bool merges_parameter_axes = true;
  std::optional<Approximate> approximations;  // Where all launches must make the same.
  // For the cost models, by index: the usual length of a loop whose extent comes from data.
  std::map<int, ir::Expr> typical_extents;

 private:
  int add_tensor(ir::Tensor tensor, Storage storage);

  const ir::Operator* source_;
  std::shared_ptr<const ir::ExprSet> limited_;
  SharedList<ir::Tensor> tensors_;
  SharedList<Storage> storage_;
  bool has_shared_tensors_ = false;
  int index_count_;
};

template <typename T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace tilewright::planning
