#include "compiler/reference/evaluator.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "compiler/reference/parallel.h"

namespace tilewright::reference {
namespace {

using ir::Op;

constexpr double kMostCandidates = 81;
// A reduction that has taken this much work shares the rest of its terms among the idle cores.
constexpr int64_t kWorthSharing = 1 << 17;
// Few terms that are this costly go one by one, and the cores share each.
constexpr int64_t kCostlyTerm = 1 << 23;
constexpr int64_t kFewTerms = 1 << 13;
constexpr int64_t kShortestProduct = 32;
constexpr int64_t kTermsSharedAtOnce = 1 << 20;

bool skips_dead_rows(const Step& step) {
  return step.op == Op::Sum && step.operands[1]->traits.thinned.contains(step.slot);
}

// A walk down a column would otherwise wait for memory at every element.
void prefetch_ahead(const HostTensor& tensor, int64_t previous, int64_t position) {
  const int64_t ahead = position + 8 * (position - previous);
  if (ahead >= 0 && ahead < tensor.element_count())
    __builtin_prefetch(tensor.address_of(ahead * bits_of(tensor.type()) / 8));
}

}  // namespace

Evaluator::Evaluator(const Program& program)
    : program_(program),
      slots_(program.slot_count),
      caches_(program.cache_count),
      last_positions_(program.read_count) {}

void Evaluator::report_work() {
  const int64_t total = program_.work += work_ - std::exchange(reported_, work_);
  if (total > program_.work_limit) throw OutOfWork();
}

Estimate Evaluator::element(const Version& version, int64_t position) {
  Coordinates at{};
  int64_t rest = position;
  for (size_t axis = version.shape.size(); axis-- > 0; rest /= version.shape[axis])
    at[axis] = rest % version.shape[axis];
  return unrounded(version, at, position);
}

int64_t Evaluator::position_of(const std::vector<int64_t>& shape, const Coordinates& at) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (at[axis] < 0 || at[axis] >= shape[axis]) return -1;
    position = position * shape[axis] + at[axis];
  }
  return position;
}

bool Evaluator::for_each_candidate(const Indices& indices, size_t rank,
                                   const std::function<void(const Coordinates&)>& visit) {
  double count = 1;
  for (size_t axis = 0; axis < rank; ++axis) count *= 2 * indices[axis].error + 1;
  if (count > kMostCandidates) return false;
  Coordinates at{};
  for (size_t axis = 0; axis < rank; ++axis) at[axis] = lowest_integer(indices[axis]);
  while (true) {
    visit(at);
    size_t axis = 0;
    for (; axis < rank && at[axis] == highest_integer(indices[axis]); ++axis) at[axis] = lowest_integer(indices[axis]);
    if (axis == rank) return true;
    ++at[axis];
  }
}

Estimate Evaluator::recall(const Step& step) {
  Cached& cached = caches_[step.cache];
  if (is_current(step, cached)) return cached.value;
  cached.value = step.memo ? remembered(step, cached) : compute(step);
  cached.computed_at = clock_;
  return cached.value;
}

int Evaluator::find_memo_block(const Step& step, Cached& cached) {
  spend(1);
  const size_t count = step.dependencies.size();
  bool is_same_block = cached.block != nullptr;
  cached.key.resize(count);
  int place = 0;
  for (size_t i = 0; i < count; ++i) {
    const int slot = step.dependencies[i];
    int64_t index = slots_[slot].value;
    if (program_.period > 0 && !step.traits.irregular.contains(slot)) index %= program_.period;
    if (i + 1 == count) place = std::exchange(index, index / MemoBlock::kLength) % MemoBlock::kLength;
    is_same_block &= std::exchange(cached.key[i], index) == index;
  }
  if (!is_same_block) {
    cached.block = step.memo->at(cached.key);
    spend(8);
  }
  return place;
}

Estimate Evaluator::remembered(const Step& step, Cached& cached) {
  if (!step.traits.thinned.empty() && is_in_a_dead_row(step)) {
    spend(1);
    return {};
  }
  const int place = find_memo_block(step, cached);
  if (const Estimate* known = cached.block->find(place)) return *known;
  const Estimate value = compute(step);
  cached.block->set(place, value);
  return value;
}

bool Evaluator::is_in_a_dead_row(const Step& step) const {
  return std::ranges::any_of(step.traits.thinned, [&](int slot) {
    return !std::ranges::binary_search(program_.live_rows, slots_[slot].value);
  });
}

Estimate Evaluator::compute(const Step& step) {
  if (step.op == Op::Integer) return step.constant;
  spend(1);
  if (!step.traits.thinned.empty() && is_in_a_dead_row(step)) return {};
  if (step.op == Op::Read) return read(step);
  if (step.op == Op::Where) return choose(step);
  if (ir::is_reduction(step.op)) return ir::is_ranked(step.op) ? rank(step) : reduce(step);
  const Estimate first = evaluate(*step.operands[0]);
  if (step.operands.size() == 1) return apply_unary(step, first);
  return apply_binary(step, first, evaluate(*step.operands[1]));
}

Estimate Evaluator::choose(const Step& step) {
  const Estimate condition = evaluate(*step.operands[0]);
  const Estimate chosen = evaluate(*step.operands[condition.integer ? 1 : 2]);
  if (condition.is_exact()) return chosen;
  return either(step.node->type, chosen, evaluate(*step.operands[condition.integer ? 2 : 1]));
}

Estimate Evaluator::read(const Step& step) {
  const std::vector<int64_t>& shape = step.source->shape;
  Indices indices;
  Coordinates at{};
  bool is_exact = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    indices[axis] = evaluate(*step.operands[axis]);
    at[axis] = indices[axis].integer;
    is_exact &= indices[axis].is_exact();
  }
  Estimate result = load(step, at, position_of(shape, at));
  if (is_exact) return result;
  const bool is_bounded = for_each_candidate(indices, shape.size(), [&](const Coordinates& other) {
    result = either(step.node->type, result, load(step, other, position_of(shape, other)));
  });
  return is_bounded ? result : opened(result);
}

Estimate Evaluator::load(const Step& step, const Coordinates& at, int64_t position) {
  if (position < 0) return {};
  const Version& source = *step.source;
  if (source.given) prefetch_ahead(*source.given, std::exchange(last_positions_[step.read_number], position), position);
  return step.reads_own_loop ? in_slice(source, *slots_[source.progress_slot].running, at, position)
                             : stored(source, at, position);
}

Estimate Evaluator::stored(const Version& version, const Coordinates& at, int64_t position) {
  if (version.statement) return convert(unrounded(version, at, position), ir::value_type(version.type), version.type);
  return version.given ? element_of(*version.given, position) : Estimate{};
}

Estimate Evaluator::unrounded(const Version& version, const Coordinates& at, int64_t position) {
  if (!version.statement) return stored(version, at, position);
  if (!version.slices) {
    for (size_t axis = 0; axis < version.shape.size(); ++axis) set_slot(version.loop_slots[axis], at[axis]);
    return evaluate(*version.value);
  }
  MemoKey key;
  for (int axis : version.independent_axis) {
    if (axis >= 0) key += static_cast<char32_t>(at[axis]);
  }
  const std::shared_ptr<Slice> slice = version.slices->at(key);
  std::call_once(slice->is_done, [&] { run_slice(version, at, *slice); });
  return in_slice(version, *slice, at, position);
}

Estimate Evaluator::in_slice(const Version& version, const Slice& slice, const Coordinates& at, int64_t position) {
  const auto found = slice.written.find(position);
  const Estimate value = found != slice.written.end() ? found->second : stored(*version.previous, at, position);
  return slice.is_open ? opened(value) : value;
}

Term Evaluator::term(const Step& step, int64_t index) {
  spend(1);
  set_slot(step.slot, index);
  Term result{evaluate(*step.operands[1])};
  for (const Step* factor : step.half_factors) result.add_half_factor(evaluate(*factor).real);
  return result;
}

// Where a sum has terms in the live rows alone, `begin` and `end` count those.
void Evaluator::for_each_term(const Step& step, int64_t begin, int64_t end, const TermSink& take) {
  if (!step.lanes.is_empty() && end - begin >= kFewestLanes) return compute_terms(step, begin, end, take);
  const bool is_thinned = skips_dead_rows(step);
  for (; begin < end; ++begin) {
    const Term next = term(step, is_thinned ? program_.live_rows[begin] : begin);
    take({&next, 1});
  }
}

void Evaluator::for_all_terms(const Step& step, int64_t end, const TermSink& take) {
  const int64_t shadowed = slots_[step.slot].value;
  if (skips_dead_rows(step)) end = std::ranges::lower_bound(program_.live_rows, end) - program_.live_rows.begin();
  int64_t index = 0;
  bool has_costly_terms = false;
  // A run of batches is about as long as the work so far leaves room for. Other terms go one by one, since those that
  // a mask spares say nothing of the rest.
  for (const int64_t start = work_; index < end && (has_costly_terms || work_ - start < kWorthSharing);) {
    const int64_t before = work_;
    const bool is_single = has_costly_terms || step.lanes.is_empty();
    const int64_t least = step.lanes.has_costly_lanes ? 1 : kLanes;
    const int64_t run = is_single ? 1 : least + kWorthSharing * index / (1 + work_ - start);
    const int64_t first = std::exchange(index, std::min(end, index + run));
    for_each_term(step, first, index, take);
    has_costly_terms |= work_ - before > kCostlyTerm && end <= kFewTerms;
  }
  if (index < end && has_idle_cores()) {
    share_terms(step, index, end, take);
  } else {
    for_each_term(step, index, end, take);
  }
  set_slot(step.slot, shadowed);
}

// The terms are still taken in order, so the result does not depend on the number of cores.
void Evaluator::share_terms(const Step& step, int64_t begin, int64_t end, const TermSink& take) {
  std::vector<Term> terms;
  for (; begin < end; begin += kTermsSharedAtOnce) {
    const int64_t count = std::min(end - begin, kTermsSharedAtOnce);
    terms.resize(count);
    report_work();
    std::atomic<int64_t> shared_work = 0;
    const int64_t grain = step.lanes.is_empty() || step.lanes.has_costly_lanes ? 1 : kLanes;
    parallel_for(count, count / 128 + grain, [&](int64_t first, int64_t last) {
      Evaluator helper = *this;
      helper.for_each_term(step, begin + first, begin + last, [&](std::span<const Term> run) {
        for (const Term& next : run) terms[first++] = next;
      });
      helper.report_work();
      shared_work += helper.work_ - work_;
    });
    reported_ = work_ += shared_work;
    take(terms);
  }
}

// Whether a computed weight of exactly 0 meets a factor that is not finite.
bool Evaluator::has_masked_term(const Step& sum, int64_t end) {
  const std::vector<const Step*>& factors = sum.operands[1]->operands;
  const auto masks = [&](const Step& weight, const Step& other) {
    const bool is_loaded = weight.op == Op::Read && weight.source->given;
    return !is_loaded && evaluate(weight).real == 0 && !std::isfinite(evaluate(other).real);
  };
  const int64_t shadowed = slots_[sum.slot].value;
  bool is_found = false;
  for (int64_t index = 0; index < end && !is_found; ++index) {
    set_slot(sum.slot, index);
    is_found = masks(*factors[0], *factors[1]) || masks(*factors[1], *factors[0]);
  }
  set_slot(sum.slot, shadowed);
  return is_found;
}

Estimate Evaluator::reduce(const Step& step) {
  const Estimate extent = evaluate(*step.operands[0]);
  const int64_t end = std::min(extent.integer, plan::kMaxExtent);
  std::optional<Estimate> result;
  if (!step.factors.empty() && end >= kShortestProduct) result = sum_products(step, end);
  if (!result) {
    Reduction reduction(*step.node, step.rules);
    for_all_terms(step, end, [&](std::span<const Term> run) { reduction.add(run); });
    result = reduction.result();
  }
  const bool may_differ = step.may_drop_masked_terms && std::isnan(result->real) && has_masked_term(step, end);
  return extent.is_exact() && !may_differ ? *result : opened(*result);
}

}  // namespace tilewright::reference
