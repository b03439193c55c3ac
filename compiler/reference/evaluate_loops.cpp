// Runs a `for` statement in order, with its independent indices held at one value.
#include <algorithm>
#include <cmath>

#include "compiler/reference/evaluator.h"

namespace tilewright::reference {

class Evaluator::SliceRun {
 public:
  SliceRun(Evaluator& evaluator, const Version& version, const Coordinates& held, Slice& slice)
      : evaluator_(evaluator), version_(version), type_(ir::value_type(version.type)), held_(held), slice_(slice) {}

  void run() {
    slice_.written.clear();  // An earlier run may have been cut short.
    evaluator_.slots_[version_.progress_slot].running = &slice_;
    note_progress();
    run_loop(0);
    for (const auto& [position, sum] : sums_) slice_.written[position] = sum.result(type_);
    if (is_float(type_) && ir::reads_tensor(version_.statement->value, version_.statement->target))
      allow_reassociation();
  }

 private:
  // A scan rounds partial results that the loop never forms, several of them as large as the element itself.
  // That does not pass to later elements, whose own bounds already count every term.
  void allow_reassociation() {
    constexpr double kRoundings = 16;
    for (auto& [position, value] : slice_.written) {
      if (!value.is_exact() && std::isfinite(value.real))
        value.error = 2 * value.error + kRoundings * roundoff(type_) * std::abs(value.real);
    }
  }

  void note_progress() {
    evaluator_.set_slot(version_.progress_slot, evaluator_.slots_[version_.progress_slot].value + 1);
  }

  void run_loop(size_t level) {
    if (level == version_.extents.size()) return run_body();
    const Estimate extent = evaluator_.evaluate(*version_.extents[level]);
    slice_.is_open |= !extent.is_exact();
    const int axis = version_.independent_axis[level];
    const int64_t end = std::min(extent.integer, axis < 0 ? plan::kMaxExtent : held_[axis] + 1);
    for (int64_t index = axis < 0 ? 0 : held_[axis]; index < end; ++index) {
      evaluator_.set_slot(version_.loop_slots[level], index);
      run_loop(level + 1);
    }
  }

  void run_body() {
    evaluator_.spend(4);
    const size_t rank = version_.shape.size();
    Indices indices;
    Coordinates at{};
    bool is_exact = true;
    for (size_t axis = 0; axis < rank; ++axis) {
      indices[axis] = evaluator_.evaluate(*version_.indices[axis]);
      at[axis] = indices[axis].integer;
      is_exact &= indices[axis].is_exact();
    }
    const Estimate value = evaluator_.evaluate(*version_.value);
    const auto perhaps_write = [&](const Coordinates& candidate) { write(candidate, value, candidate == at, false); };
    if (is_exact) {
      write(at, value, true, true);
    } else if (!for_each_candidate(indices, rank, perhaps_write)) {
      perhaps_write(at);
      slice_.is_open = true;
    }
    note_progress();
  }

  // The reference itself writes where `happens`; a kernel must do the same only where `is_certain`.
  void write(const Coordinates& at, Estimate value, bool happens, bool is_certain) {
    const int64_t position = position_of(version_.shape, at);
    if (position < 0) return;
    const auto outcome = [&](Estimate with, Estimate without) {
      if (is_certain) return with;
      return happens ? either(type_, with, without) : either(type_, without, with);
    };
    if (version_.is_plain_sum) {
      const auto [sum, is_new] = sums_.try_emplace(position);
      if (is_new) sum->second.add({evaluator_.stored(*version_.previous, at, position)});
      return sum->second.add({outcome(value, {})});
    }
    const bool accumulates = version_.statement->kind == ir::Statement::Kind::Accumulate;
    const Estimate old = accumulates || !is_certain ? evaluator_.in_slice(version_, slice_, at, position) : Estimate{};
    if (accumulates) value = apply(ir::Op::Add, type_, old, value);
    // A 16-bit float stays unrounded until the statement ends.
    if (!is_float(type_)) value = convert(value, type_, version_.type);
    slice_.written[position] = outcome(value, old);
  }

  Evaluator& evaluator_;
  const Version& version_;
  const ElementType type_;
  const Coordinates& held_;
  Slice& slice_;
  std::unordered_map<int64_t, RealSum> sums_;
};

void Evaluator::run_slice(const Version& version, const Coordinates& at, Slice& slice) {
  SliceRun(*this, version, at, slice).run();
}

}  // namespace tilewright::reference
