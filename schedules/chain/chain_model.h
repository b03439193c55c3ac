// Which tilings of a chain are legal, how they reach memory, and roughly how long they take.
#pragma once

#include <array>

#include "schedules/chain/chain.h"

namespace tilewright::schedules {

class ChainModel {
 public:
  enum class Axis { None, Time, Row, State };

  // How a thread takes the elements of a read or a store.
  struct Vectors {
    Axis axis = Axis::None;  // Along which they are neighbours in memory.
    bool is_mirrored = false;
    int width = 1;
    int width_at_any_size = 1;
  };

  // `program` must outlive it.
  ChainModel(const planning::Program& program, const planning::Chain& chain);

  int states_of_thread(const ChainTiling& tiling) const;
  Vectors vectors_of(const ir::Expr& access, const ChainTiling& tiling) const;
  // What the sizes must be multiples of, for those vectors to be aligned.
  std::vector<int64_t> size_multiples(const ChainTiling& tiling) const;
  // Of the tree in which the parts of the longest row meet; 0 without parts.
  int tiers(const ChainTiling& tiling) const;

  // Null for a legal tiling.
  const char* objection(const ChainTiling& tiling) const;
  double microseconds(const ChainTiling& tiling, const SizePoint& point) const;

 private:
  // Values are counted by whether they differ from turn to turn (1), along the last row (2) and among states (4).
  using Counts = std::array<double, 8>;

  struct Access {
    ir::Expr read;
    Vectors widest;
    size_t differs = 0;
    double bytes = 0;
    bool is_load = false;
  };

  // What a block spends on learning the states that its part starts from.
  struct LookBack {
    double instructions = 0;
    double microseconds = 0;  // Of waiting.
    double bytes = 0;         // That pass through the L2 cache.
  };

  size_t differences_of(const ir::Expr& expr) const;
  Vectors widest_vectors(const ir::Expr& access) const;
  int width_of(const Vectors& widest, const ChainTiling& tiling) const;
  double copies(size_t differs, const ChainTiling& tiling) const;
  double registers(const ChainTiling& tiling) const;
  double instructions_in_round(const ChainTiling& tiling) const;
  double instructions_to_meet(const ChainTiling& tiling) const;
  double walks(const ChainTiling& tiling) const;
  LookBack look_back(const ChainTiling& tiling, int64_t parts) const;

  const planning::Program& program_;
  planning::Chain chain_;
  int64_t most_turns_ = 0;
  int64_t most_states_ = 1;
  int64_t most_last_rows_ = 1;
  std::vector<Access> accesses_;
  Counts operations_{};
  Counts special_operations_{};  // Those of the slow unit for exponentials and the like.
  Counts nodes_{};
  int reductions_ = 0;
};

}  // namespace tilewright::schedules
