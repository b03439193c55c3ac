// The interpreter. It computes an element when asked for it, and only what that depends on.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "compiler/reference/accumulators.h"
#include "compiler/reference/program.h"

namespace tilewright::reference {

// For one thread; any number may share a program.
class Evaluator {
 public:
  explicit Evaluator(const Program& program);

  // The element at a row-major position, before its last store rounds it.
  Estimate element(const Version& version, int64_t position);
  // Several of them, far more quickly. Where the work runs out, the first ones are there.
  void elements(const Version& version, std::span<const int64_t> positions,
                std::span<std::optional<Estimate>> estimates);

  // The steps so far.
  int64_t work() const { return work_; }
  // Adds them to the program's, as it does by itself now and then.
  void report_work();

 private:
  using Coordinates = std::array<int64_t, plan::kMaxRank>;
  using Indices = std::array<Estimate, plan::kMaxRank>;
  class SliceRun;
  class Lanes;
  struct Line;
  using TermSink = std::function<void(std::span<const Term>)>;
  static constexpr int64_t kWorkBetweenReports = 1 << 12;
  static constexpr int kLanes = 64;
  static constexpr int kFewestLanes = 6;

  struct Slot {
    int64_t value = 0;
    uint64_t changed_at = 0;
    const Slice* running = nullptr;  // In the progress slot of a `for` that this thread is running.
  };
  // A computed factor, along a whole sum.
  struct FactorValues {
    std::vector<double> values;
    std::vector<double> errors;
    double largest = 0;
    double largest_half = 0;  // Of its own 16-bit factors,
    double largest_rest = 0;  // and of what it is without one.
  };
  struct Cached {
    Estimate value{};
    uint64_t computed_at = 0;
    MemoKey key;
    std::shared_ptr<MemoBlock> block;
    std::shared_ptr<const FactorValues> factor;
    std::shared_ptr<const Ranking> ranking;
  };

  void spend(int64_t steps) {
    work_ += steps;
    if (work_ - reported_ > kWorkBetweenReports) report_work();
  }

  bool is_current(const Step& step, const Cached& cached) const {
    bool is_current = cached.computed_at > 0;
    for (int slot : step.dependencies) is_current &= slots_[slot].changed_at <= cached.computed_at;
    return is_current;
  }

  void set_slot(int slot, int64_t value) {
    if (slots_[slot].value == value) return;
    slots_[slot].value = value;
    slots_[slot].changed_at = ++clock_;
  }

  Estimate evaluate(const Step& step) {
    if (step.op == ir::Op::Index) return integer_estimate(slots_[step.slot].value);
    return step.cache < 0 ? compute(step) : recall(step);
  }

  Estimate recall(const Step& step);
  Estimate remembered(const Step& step, Cached& cached);
  // Leaves the block in `cached`, and gives the place in it.
  int find_memo_block(const Step& step, Cached& cached);
  bool is_in_a_dead_row(const Step& step) const;
  Estimate compute(const Step& step);
  Estimate choose(const Step& step);
  Estimate read(const Step& step);
  Estimate load(const Step& step, const Coordinates& at, int64_t position);
  Estimate stored(const Version& version, const Coordinates& at, int64_t position);
  Estimate unrounded(const Version& version, const Coordinates& at, int64_t position);
  Estimate in_slice(const Version& version, const Slice& slice, const Coordinates& at, int64_t position);
  Estimate reduce(const Step& step);
  Estimate rank(const Step& step);
  const Ranking& ranking_of(const Step& terms, int64_t end);
  bool has_masked_term(const Step& sum, int64_t end);
  Term term(const Step& step, int64_t index);
  void compute_terms(const Step& step, int64_t begin, int64_t end, const TermSink& take);
  void for_each_term(const Step& step, int64_t begin, int64_t end, const TermSink& take);
  void for_all_terms(const Step& step, int64_t end, const TermSink& take);
  void share_terms(const Step& step, int64_t begin, int64_t end, const TermSink& take);
  // Nothing where a value is unusual, and the terms have to be taken one by one.
  std::optional<Estimate> sum_products(const Step& sum, int64_t end);
  std::optional<Line> line_of(const Factor& factor, int64_t end);
  std::shared_ptr<const FactorValues> values_of(const Step& terms, int64_t end);
  void run_slice(const Version& version, const Coordinates& at, Slice& slice);

  static Estimate apply_unary(const Step& step, Estimate operand) {
    const ElementType type = step.operands[0]->node->type;
    if (step.op == ir::Op::Cast) return convert(operand, type, step.node->cast_type);
    return is_float(type) ? apply_to_real(step.op, type, operand) : apply_to_integer(step.op, operand);
  }
  static bool compares_with_itself(const Step& step) {
    return ir::is_comparison(step.op) && step.operands[0] == step.operands[1];
  }
  static Estimate apply_binary(const Step& step, Estimate a, Estimate b) {
    // As in a test for NaN, which no error changes.
    if (compares_with_itself(step) && !a.is_open()) a.error = b.error = 0;
    return apply(step.op, step.operands[0]->node->type, a, b);
  }
  static Estimate element_of(const HostTensor& tensor, int64_t position) {
    return is_float(tensor.type()) ? real_estimate(tensor.real_at(position))
                                   : integer_estimate(tensor.integer_at(position));
  }
  // The row-major position, or -1 out of range.
  static int64_t position_of(const std::vector<int64_t>& shape, const Coordinates& at);
  // Visits each place that inexact indices may mean, in range or not. False where there are too many.
  static bool for_each_candidate(const Indices& indices, size_t rank,
                                 const std::function<void(const Coordinates&)>& visit);

  const Program& program_;
  std::vector<Slot> slots_;
  std::vector<Cached> caches_;
  std::vector<int64_t> last_positions_;  // For each Read.
  uint64_t clock_ = 1;
  int64_t work_ = 0;
  int64_t reported_ = 0;
};

}  // namespace tilewright::reference
