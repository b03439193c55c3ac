// Computes many terms or elements at once, so that each step is looked at once and their loads overlap.
#include <algorithm>
#include <bit>
#include <cstring>

#include "compiler/reference/evaluator.h"
#include "compiler/reference/rounding.h"

namespace tilewright::reference {

// Each lane gets the very estimate that it would get by itself. One that is not active gets any value.
class Evaluator::Lanes {
 public:
  Lanes(Evaluator& evaluator, const LanePlan& plan)
      : evaluator_(evaluator),
        plan_(plan),
        storage_(std::make_unique_for_overwrite<Estimate[]>(plan.columns.size() * kLanes)),
        runs_(plan.columns.size()) {}

  // The caller fills these.
  Estimate* index(int number) {
    runs_[number] = {values_of(number)};
    return values_of(number);
  }

  Run compute(int count) {
    count_ = count;
    return run(plan_.body, ~Mask{0} >> (kLanes - count));
  }

  Term term(const ColumnBlock& block, int lane) const {
    Term term{runs_[block.result][lane]};
    for (int factor : block.half_factors) term.add_half_factor(runs_[factor][lane].real);
    return term;
  }

 private:
  using Kind = Column::Kind;
  using Mask = uint64_t;
  using Values = std::span<Estimate>;
  static constexpr int kLanesInAStep = 4;  // As work is counted.

  Estimate* values_of(int column) { return &storage_[column * kLanes]; }

  static void for_each_lane(Mask lanes, const auto& visit) {
    for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
  }

  Mask lanes_where(const auto& holds) const {
    Mask lanes = 0;
    for (int lane = 0; lane < count_; ++lane) lanes |= Mask{holds(lane)} << lane;
    return lanes;
  }

  Run run(const ColumnBlock& block, Mask active) {
    static constexpr Estimate kZero{};
    if (active == 0) return Run::uniform(kZero);
    for (int number : block.columns)
      runs_[number] = fill(plan_.columns[number], Values(values_of(number), count_), active);
    return runs_[block.result];
  }

  Run fill(const Column& column, Values values, Mask active) {
    const Step& step = *column.step;
    if (column.kind == Kind::Uniform) return Run::uniform(values[0] = evaluator_.evaluate(step));
    evaluator_.spend(1 + count_ / kLanesInAStep);
    switch (column.kind) {
      case Kind::Choice: return choose(column, values, active);
      case Kind::Load: load(column, values, active); break;
      case Kind::Let: read_let(column, values, active); break;
      case Kind::Arithmetic: calculate(column, values); break;
      case Kind::Loop: reduce(column, values, active); break;
      case Kind::Remembered: recall(column, values, active); break;
      default: std::ranges::fill(values, Estimate{}); compute_singly(column, values, active);
    }
    return {values.data()};
  }

  void enter_lane(const Column& column, int lane) {
    for (const auto& [slot, index] : column.varying) evaluator_.set_slot(slot, runs_[index][lane].integer);
  }

  void compute_singly(const Column& column, Values values, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      enter_lane(column, lane);
      values[lane] = evaluator_.evaluate(*column.step);
    });
  }

  void calculate(const Column& column, Values values) {
    const Step& step = *column.step;
    const Run a = runs_[column.operands.front()];
    const Run b = runs_[column.operands.back()];
    const ElementType type = step.operands[0]->node->type;
    if (column.operands.size() == 1) {
      for (int lane = 0; lane < count_; ++lane) values[lane] = apply_unary(step, a[lane]);
    } else if (compares_with_itself(step)) {
      for (int lane = 0; lane < count_; ++lane) values[lane] = apply_binary(step, a[lane], b[lane]);
    } else if (is_float(type)) {
      apply_to_reals(step.op, type, a, b, values);
    } else {
      apply_to_integers(step.op, a, b, values);
    }
  }

  Run choose(const Column& column, Values values, Mask active) {
    const Run condition = runs_[column.operands[0]];
    if (condition.is_uniform() && condition[0].is_exact())
      return run(column.blocks[condition[0].integer ? 0 : 1], active);
    const Mask holds = lanes_where([&](int lane) { return condition[lane].integer != 0; });
    const Mask unsure = active & lanes_where([&](int lane) { return !condition[lane].is_exact(); });
    const std::array branches = {run(column.blocks[1], (active & ~holds) | unsure),
                                 run(column.blocks[0], (active & holds) | unsure)};
    for (int lane = 0; lane < count_; ++lane) values[lane] = branches[holds >> lane & 1][lane];
    for_each_lane(unsure, [&](int lane) {
      values[lane] = either(column.step->node->type, values[lane], branches[~holds >> lane & 1][lane]);
    });
    return {values.data()};
  }

  struct Places {
    std::array<uint64_t, kLanes> positions;
    Mask outside = 0;
    Mask unsure = 0;
  };

  Places places_of(const Column& read) const {
    const std::vector<int64_t>& shape = read.step->source->shape;
    Places places;
    std::fill_n(places.positions.begin(), count_, 0);
    uint64_t stride = 1;
    uint64_t start = 0;
    for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      const Run indices = runs_[read.operands[axis]];
      const auto is_outside = [&, extent = static_cast<uint64_t>(shape[axis])](int lane) {
        return static_cast<uint64_t>(indices[lane].integer) >= extent;
      };
      if (indices.is_uniform()) {
        start += indices[0].integer * stride;
        if (is_outside(0)) places.outside = ~Mask{0};
        if (!indices[0].is_exact()) places.unsure = ~Mask{0};
        continue;
      }
      bool is_unusual = false;
      for (int lane = 0; lane < count_; ++lane) {
        places.positions[lane] += indices[lane].integer * stride;
        is_unusual |= is_outside(lane);
        is_unusual |= !indices[lane].is_exact();
      }
      if (!is_unusual) continue;
      places.outside |= lanes_where(is_outside);
      places.unsure |= lanes_where([&](int lane) { return !indices[lane].is_exact(); });
    }
    for (int lane = 0; lane < count_; ++lane) places.positions[lane] += start;
    return places;
  }

  void load(const Column& column, Values values, Mask active) {
    const HostTensor* tensor = column.step->source->given;
    Places places = places_of(column);
    const Mask outside = places.outside & ~Mask{0} >> (kLanes - count_);
    if (!tensor || (active & ~outside) == 0) {
      std::ranges::fill(values, Estimate{});
    } else {
      for_each_lane(outside, [&](int lane) { places.positions[lane] = 0; });
      gather(*tensor, places.positions.data(), values);
      for_each_lane(outside, [&](int lane) { values[lane] = {}; });
    }
    compute_singly(column, values, active & places.unsure);
  }

  static void gather(const HostTensor& tensor, const uint64_t* positions, Values values) {
    const auto each = [&]<typename Unit>(Unit unit, const auto& widen) {
      for (size_t lane = 0; lane < values.size(); ++lane) {
        std::memcpy(&unit, tensor.address_of(positions[lane] * sizeof(Unit)), sizeof(Unit));
        values[lane] = real_estimate(widen(unit));
      }
    };
    switch (tensor.type()) {
      case ElementType::BF16: return each(uint16_t{}, [](uint16_t bits) { return from_bf16(bits); });
      case ElementType::F16: return each(uint16_t{}, [](uint16_t bits) { return from_f16(bits); });
      case ElementType::F32: return each(float{}, std::identity());
      default:
        for (size_t lane = 0; lane < values.size(); ++lane)
          values[lane] = element_of(tensor, static_cast<int64_t>(positions[lane]));
    }
  }

  void read_let(const Column& column, Values values, Mask active) {
    const Version& source = *column.step->source;
    const Places places = places_of(column);
    const Mask inside = active & ~places.outside & ~places.unsure;
    for (size_t axis = 0; axis < column.operands.size(); ++axis) {
      const int index = column.operands[axis];
      if (plan_.columns[index].kind == Kind::Uniform)
        evaluator_.set_slot(source.loop_slots[axis], runs_[index][0].integer);
    }
    const Run defined = run(column.blocks[0], inside);
    for (int lane = 0; lane < count_; ++lane) values[lane] = inside >> lane & 1 ? defined[lane] : Estimate{};
    if (const ElementType type = ir::value_type(source.type); type != source.type) {
      evaluator_.spend(count_ / kLanesInAStep);
      for (Estimate& value : values) value = convert(value, type, source.type);
    }
    compute_singly(column, values, active & places.unsure);
  }

  void reduce(const Column& column, Values values, Mask active) {
    const Step& step = *column.step;
    const Estimate extent = evaluator_.evaluate(*step.operands[0]);
    const int64_t shadowed = evaluator_.slots_[step.slot].value;
    const auto add_terms = [&](auto& totals) {
      for (int64_t index = 0; index < extent.integer; ++index) {
        evaluator_.set_slot(step.slot, index);
        run(column.blocks[0], active);
        evaluator_.spend(1 + count_ / kLanesInAStep);
        for (int lane = 0; lane < count_; ++lane) totals[lane].add(term(column.blocks[0], lane));
      }
      evaluator_.set_slot(step.slot, shadowed);
    };
    if (step.op == ir::Op::Sum && is_float(step.node->type)) {
      std::array<RealSum, kLanes> sums;
      add_terms(sums);
      for (int lane = 0; lane < count_; ++lane) values[lane] = sums[lane].result(step.node->type, step.rules);
    } else {
      std::vector reductions(count_, Reduction(*step.node, step.rules));
      add_terms(reductions);
      for (int lane = 0; lane < count_; ++lane) values[lane] = reductions[lane].result();
    }
    if (step.may_drop_masked_terms)
      compute_singly(column, values, active & lanes_where([&](int lane) { return std::isnan(values[lane].real); }));
  }

  void recall(const Column& column, Values values, Mask active) {
    const Step& step = *column.step;
    Cached& cached = evaluator_.caches_[step.cache];
    std::array<std::pair<std::shared_ptr<MemoBlock>, int>, kLanes> entries;
    Mask missing = 0;
    std::ranges::fill(values, Estimate{});
    for_each_lane(active, [&](int lane) {
      enter_lane(column, lane);
      const int place = evaluator_.find_memo_block(step, cached);
      if (const Estimate* known = cached.block->find(place)) return void(values[lane] = *known);
      entries[lane] = {cached.block, place};
      missing |= Mask{1} << lane;
    });
    if (std::popcount(missing) * 2 * kLanesInAStep < count_) return compute_singly(column, values, missing);
    const Run computed = run(column.blocks[0], missing);
    for_each_lane(missing,
                  [&](int lane) { entries[lane].first->set(entries[lane].second, values[lane] = computed[lane]); });
  }

  Evaluator& evaluator_;
  const LanePlan& plan_;
  std::unique_ptr<Estimate[]> storage_;
  std::vector<Run> runs_;  // For each column.
  int count_ = 0;
};

void Evaluator::compute_terms(const Step& step, int64_t begin, int64_t end, const TermSink& take) {
  std::array<Term, kLanes> terms;
  Lanes lanes(*this, step.lanes);
  for (; begin < end; begin += kLanes) {
    const auto count = static_cast<int>(std::min<int64_t>(end - begin, kLanes));
    Estimate* indices = lanes.index(0);
    for (int lane = 0; lane < count; ++lane) indices[lane] = integer_estimate(begin + lane);
    lanes.compute(count);
    spend(count / 4);
    for (int lane = 0; lane < count; ++lane) terms[lane] = lanes.term(step.lanes.body, lane);
    take(std::span(terms).first(count));
  }
}

void Evaluator::elements(const Version& version, std::span<const int64_t> positions,
                         std::span<std::optional<Estimate>> estimates) {
  if (version.lanes.is_empty() || positions.size() < kFewestLanes) {
    for (size_t i = 0; i < positions.size(); ++i) estimates[i] = element(version, positions[i]);
    return;
  }
  Lanes lanes(*this, version.lanes);
  for (size_t begin = 0; begin < positions.size(); begin += kLanes) {
    const auto count = static_cast<int>(std::min<size_t>(positions.size() - begin, kLanes));
    for (int lane = 0; lane < count; ++lane) {
      int64_t rest = positions[begin + lane];
      for (auto axis = static_cast<int>(version.shape.size()); axis-- > 0; rest /= version.shape[axis])
        lanes.index(axis)[lane] = integer_estimate(rest % version.shape[axis]);
    }
    const Run values = lanes.compute(count);
    for (int lane = 0; lane < count; ++lane) estimates[begin + lane] = values[lane];
  }
}

}  // namespace tilewright::reference
