// An operator prepared for evaluation at given arguments: reads are resolved, and reuse is planned.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/reference/accumulators.h"
#include "compiler/reference/lane_plan.h"
#include "compiler/reference/memo.h"
#include "compiler/reference/ranking.h"
#include "compiler/reference/reference.h"
#include "compiler/reference/traits.h"

namespace tilewright::reference {

// One side of a sum of products: a read along `axis` of a given tensor, or else a reduction whose terms are the factor.
struct Factor {
  const Step* step;
  int axis = -1;
};

// One node of one statement. A slot holds the current value of an index.
struct Step {
  ir::Op op = ir::Op::Integer;  // Integer stands for every constant.
  const ir::Node* node = nullptr;
  std::vector<const Step*> operands;
  Estimate constant{};
  int slot = -1;                    // Of an index, or of the one that a reduction binds.
  int64_t most_terms = 0;           // The most values that this index takes.
  const Version* source = nullptr;  // What a Read reads.
  int read_number = -1;
  bool reads_own_loop = false;  // A Read of the tensor that its `for` is changing.

  std::vector<int> dependencies;  // The slots that the value depends on.
  int cache = -1;                 // Where each thread keeps the latest value, if that is worth keeping.
  std::unique_ptr<Memo<MemoBlock>> memo;
  Traits traits;

  // Of a sum.
  SumRules rules;
  std::vector<const Step*> half_factors;  // See OperandRounding.
  std::vector<Factor> factors;            // Two, or none.
  bool may_drop_masked_terms = false;

  LanePlan lanes;  // Of a reduction, for its terms.

  // Of a ranked reduction: a step that stands for its terms, whatever the place. The other two are that step's.
  const Step* terms = nullptr;
  std::unique_ptr<Memo<Ranking>> rankings;  // Null where a `for` changes the terms.
  bool has_one_source = false;
};

// What a `for` wrote at one value of its independent indices, by position.
struct Slice {
  std::once_flag is_done;
  std::unordered_map<int64_t, Estimate> written;
  bool is_open = false;  // It may have written anything, anywhere.
};

// A tensor as it is between two statements.
struct Version {
  ElementType type = ElementType::F32;
  std::vector<int64_t> shape;
  const HostTensor* given = nullptr;         // Before any statement: the argument, or null for zeros.
  const ir::Statement* statement = nullptr;  // The one that made this version.
  const Version* previous = nullptr;

  std::vector<int> loop_slots;
  std::vector<const Step*> extents;
  std::vector<const Step*> indices;
  const Step* value = nullptr;
  int64_t cost = 0;  // Roughly, the steps that one more read of an element takes.
  Traits traits;
  LanePlan lanes;  // Of a result, for its elements.

  // Of a `for`.
  int progress_slot = -1;             // Counts the stores so far.
  std::vector<int> independent_axis;  // For each loop, the axis along which it only ever touches its own index, or -1.
  bool is_plain_sum = false;          // It adds floats that do not depend on the target.
  std::unique_ptr<Memo<Slice>> slices;
};

struct OutOfWork {};

struct Program {
  // The operator and the tensors must outlive it.
  Program(const ir::Operator& op, const Arguments& arguments, const Premises& premises = {});

  std::deque<Step> steps;
  std::deque<Version> versions;
  std::vector<const Version*> latest;  // For each tensor.
  std::map<int, const Version*>
      results;  // The written parameters, and the intermediates as their statements give them.
  std::deque<ir::Statement> rewritten;
  int slot_count = 0;
  int cache_count = 0;
  int read_count = 0;

  // Of the pattern.
  std::vector<int64_t> live_rows;
  int64_t period = 0;

  // The steps that all threads have taken. Beyond the limit, evaluating throws OutOfWork.
  mutable std::atomic<int64_t> work = 0;
  mutable int64_t work_limit = INT64_MAX;
  mutable std::atomic<int64_t> held_places = 0;  // In the steps' `rankings`.
};

}  // namespace tilewright::reference
