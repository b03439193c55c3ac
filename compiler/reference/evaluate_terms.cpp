// Computes many terms of a reduction at once, a step at a time, so that their loads overlap.
#include <algorithm>

#include "compiler/reference/evaluator.h"

namespace tilewright::reference {

class Evaluator::TermBatch {
 public:
  TermBatch(Evaluator& evaluator, const Step& reduction)
      : evaluator_(evaluator), reduction_(reduction), columns_(reduction.columns.size()) {}

  // At most `kTermsInBatch`.
  void compute(int64_t first, int count, Term* terms) {
    first_ = first;
    count_ = count;
    for (size_t i = 0; i < columns_.size(); ++i) fill(reduction_.columns[i], columns_[i]);
    for (int i = 0; i < count; ++i) {
      terms[i] = {columns_[reduction_.term_column][i]};
      for (int factor : reduction_.half_factor_columns) terms[i].add_half_factor(columns_[factor][i].real);
    }
  }

 private:
  using Values = std::array<Estimate, kTermsInBatch>;

  Estimate alone(const Step& step, int i) {
    evaluator_.set_slot(reduction_.slot, first_ + i);
    return evaluator_.evaluate(step);
  }

  void fill(const Column& column, Values& values) {
    const Step& step = *column.step;
    const auto each = [&](const auto& value_at) {
      for (int i = 0; i < count_; ++i) values[i] = value_at(i);
    };
    switch (column.kind) {
      case Column::Kind::Invariant: return void(std::fill_n(values.begin(), count_, evaluator_.evaluate(step)));
      case Column::Kind::Index: return each([&](int i) { return integer_estimate(first_ + i); });
      case Column::Kind::Other: return each([&](int i) { return alone(step, i); });
      case Column::Kind::Load: return load(column, values);
      case Column::Kind::Arithmetic: break;
    }
    const Values& a = columns_[column.operands[0]];
    if (column.operands.size() == 1) return each([&](int i) { return apply_unary(step, a[i]); });
    const Values& b = columns_[column.operands[1]];
    const ElementType type = step.operands[0]->node->type;
    each([&](int i) { return apply(step.op, type, a[i], b[i]); });
  }

  void load(const Column& column, Values& values) {
    const HostTensor& tensor = *column.step->source->given;
    std::array<uint64_t, kTermsInBatch> positions{};
    std::array<bool, kTermsInBatch> is_unusual{};  // Out of range, or inexact.
    for (size_t axis = 0; axis < column.operands.size(); ++axis) {
      const auto extent = static_cast<uint64_t>(tensor.shape()[axis]);
      const Values& indices = columns_[column.operands[axis]];
      for (int i = 0; i < count_; ++i) {
        const auto index = static_cast<uint64_t>(indices[i].integer);
        positions[i] = positions[i] * extent + index;
        is_unusual[i] |= index >= extent || !indices[i].is_exact();
      }
    }
    const int bits = bits_of(tensor.type());
    for (int i = 0; i < count_; ++i) {
      if (!is_unusual[i]) __builtin_prefetch(tensor.address_of(positions[i] * bits / 8));
    }
    const bool is_real = is_float(tensor.type());
    for (int i = 0; i < count_; ++i) {
      const auto position = static_cast<int64_t>(positions[i]);
      values[i] = is_unusual[i] ? alone(*column.step, i)
                  : is_real     ? real_estimate(tensor.real_at(position))
                                : integer_estimate(tensor.integer_at(position));
    }
  }

  Evaluator& evaluator_;
  const Step& reduction_;
  std::vector<Values> columns_;
  int64_t first_ = 0;
  int count_ = 0;
};

void Evaluator::compute_terms(const Step& step, int64_t begin, int64_t end, const TermSink& take) {
  std::array<Term, kTermsInBatch> terms;
  TermBatch batch(*this, step);
  for (; begin < end; begin += kTermsInBatch) {
    const auto count = static_cast<int>(std::min<int64_t>(end - begin, kTermsInBatch));
    spend(count * std::ssize(step.columns) / 4);
    batch.compute(begin, count, terms.data());
    take(std::span(terms).first(count));
  }
}

}  // namespace tilewright::reference
