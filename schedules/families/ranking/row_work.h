// Phases that each row runs in order, over tensors of its own: in one block of a GPU, or else as a launch each.
#pragma once

#include <string>
#include <vector>

#include "schedules/families/launch.h"

namespace tilewright::schedules {

class RowWork {
 public:
  // With one thread, each phase goes to `launches` at once; a block's launch goes there in `finish`.
  RowWork(planning::Program& program, std::vector<ir::Loop> rows, int threads, Launches& launches);

  planning::Program& program() const { return program_; }
  const std::vector<ir::Loop>& rows() const { return nest_.rows; }
  int threads() const { return threads_; }
  bool is_block() const { return threads_ > 1; }
  // More work, whose launches come before this block's.
  RowWork before(const std::vector<ir::Loop>& more_rows, int threads) const;

  int add_tensor(const std::string& name, ElementType type, const std::vector<ir::Expr>& shape);
  // These take a tensor that this or an earlier `RowWork` with the same rows has added.
  ir::Expr read(int tensor, const std::vector<ir::Expr>& at) const;
  planning::Store store(int tensor, const std::vector<ir::Expr>& at, const ir::Expr& value) const;
  ir::Expr simplified(const ir::Expr& value, const std::vector<ir::Loop>& loops) const;

  // As a launch, it gets the tiling that the cost model prefers.
  void add(const planning::Phase& phase);
  // As a launch, it gets a thread for each element: searches gain nothing from vectors.
  void add_searches(const ir::Loop& element, const std::vector<planning::Store>& stores);
  void finish();

 private:
  planning::Program& program_;
  planning::Nest nest_;
  int threads_;
  Launches& launches_;
};

bool reads_shared(const planning::Program& program, const ir::Expr& root);

}  // namespace tilewright::schedules
