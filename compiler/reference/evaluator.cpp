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
constexpr int64_t kWorthSharing = 1 << 16;
constexpr int64_t kTermsSharedAtOnce = 1 << 20;

// A walk down a column would otherwise wait for memory at every element.
void prefetch_ahead(const HostTensor& tensor, int64_t previous, int64_t position) {
  const int64_t ahead = position + 8 * (position - previous);
  if (ahead >= 0 && ahead < tensor.element_count())
    __builtin_prefetch(tensor.address_of(ahead * bits_of(tensor.type()) / 8));
}

}  // namespace

Evaluator::Evaluator(const Program& program)
    : slots_(program.slot_count), caches_(program.cache_count), last_positions_(program.read_count) {}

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
  bool is_current = cached.computed_at > 0;
  for (int slot : step.dependencies) is_current &= slots_[slot].changed_at <= cached.computed_at;
  if (is_current) return cached.value;
  if (step.memo) {
    MemoKey key;
    for (int slot : step.dependencies) key += static_cast<char32_t>(slots_[slot].value);
    const std::optional<Estimate> known = step.memo->find(key);
    cached.value = known ? *known : step.memo->insert(key, compute(step));
  } else {
    cached.value = compute(step);
  }
  cached.computed_at = clock_;
  return cached.value;
}

Estimate Evaluator::compute(const Step& step) {
  if (step.op == Op::Integer) return step.constant;
  if (step.op == Op::Read) return read(step);
  if (step.op == Op::Where) return choose(step);
  if (ir::is_reduction(step.op)) return reduce(step);
  const Estimate first = evaluate(*step.operands[0]);
  if (step.operands.size() == 1) return apply_unary(step, first);
  return apply(step.op, step.operands[0]->node->type, first, evaluate(*step.operands[1]));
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
  if (!version.given) return {};
  return is_float(version.type) ? real_estimate(version.given->real_at(position))
                                : integer_estimate(version.given->integer_at(position));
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
  std::shared_ptr<Slice> slice = version.slices->find(key).value_or(nullptr);
  if (!slice) slice = version.slices->insert(key, std::make_shared<Slice>());
  std::call_once(slice->is_done, [&] { run_slice(version, at, *slice); });
  return in_slice(version, *slice, at, position);
}

Estimate Evaluator::in_slice(const Version& version, const Slice& slice, const Coordinates& at, int64_t position) {
  const auto found = slice.written.find(position);
  const Estimate value = found != slice.written.end() ? found->second : stored(*version.previous, at, position);
  return slice.is_open ? opened(value) : value;
}

Term Evaluator::term(const Step& step, int64_t index) {
  ++work_;
  set_slot(step.slot, index);
  Term result{evaluate(*step.operands[1])};
  for (const Step* factor : step.half_factors) result.add_half_factor(evaluate(*factor).real);
  return result;
}

void Evaluator::for_each_term(const Step& step, int64_t begin, int64_t end, const auto& take) {
  if (step.columns.empty() || end - begin < kTermsInBatch / 4) {
    for (; begin < end; ++begin) take(term(step, begin));
    return;
  }
  compute_terms(step, begin, end, [&](std::span<const Term> terms) { std::ranges::for_each(terms, take); });
}

Estimate Evaluator::reduce(const Step& step) {
  const Estimate extent = evaluate(*step.operands[0]);
  const int64_t end = std::min(extent.integer, plan::kMaxExtent);
  const int64_t shadowed = slots_[step.slot].value;
  Reduction reduction(*step.node, step.operand_type);
  const auto add = [&](const Term& next) { reduction.add(next); };
  int64_t index = 0;
  // Each run is about as long as the work so far leaves room for.
  for (const int64_t start = work_; index < end && work_ - start < kWorthSharing;) {
    const int64_t run = index == 0 ? 1 : kWorthSharing * index / (work_ - start);
    const int64_t first = std::exchange(index, std::min(end, index + run));
    for_each_term(step, first, index, add);
  }
  if (index < end && has_idle_cores()) {
    add_terms_in_parallel(step, index, end, reduction);
  } else {
    for_each_term(step, index, end, add);
  }
  set_slot(step.slot, shadowed);
  return extent.is_exact() ? reduction.result() : opened(reduction.result());
}

// The terms are still added in order, so the result does not depend on the number of cores.
void Evaluator::add_terms_in_parallel(const Step& step, int64_t begin, int64_t end, Reduction& reduction) {
  std::vector<Term> terms;
  for (; begin < end; begin += kTermsSharedAtOnce) {
    const int64_t count = std::min(end - begin, kTermsSharedAtOnce);
    terms.resize(count);
    std::atomic<int64_t> shared_work = 0;
    parallel_for(count, count / 128 + 1, [&](int64_t first, int64_t last) {
      Evaluator helper = *this;
      helper.for_each_term(step, begin + first, begin + last, [&](const Term& next) { terms[first++] = next; });
      shared_work += helper.work_ - work_;
    });
    work_ += shared_work;
    for (const Term& next : terms) reduction.add(next);
  }
}

}  // namespace tilewright::reference
