#include "compiler/lowering/all_reduce.h"
#include "compiler/lowering/hardware.h"
#include "compiler/lowering/passes.h"

namespace tilewright::lowering {
namespace {

class BindThreads : public hi::IRMutator {
 public:
  BindThreads(const Kernel& kernel, LoweredKernel& out) : kernel_(kernel), out_(out) {}

 private:
  using IRMutator::visit;

  // What the enclosing loops have told apart.
  struct Position {
    int lanes = 1;
    int groups = 1;
    bool rank = false;
    bool repeats = false;
  };

  Stmt visit(const hi::Allocate* op) override {
    allocations_[op->name] = op;
    return IRMutator::visit(op);
  }

  Stmt visit(const hi::Evaluate* op) override { return is_barrier(op->value) ? sync_block() : op; }

  Stmt visit(const hi::ProducerConsumer* op) override {
    if (op->name == kStoresMarker) return when(is_leader(), op->body);
    const hi::ScopedValue producing(producer_, op->is_producer ? op->name : producer_);
    return mutate(op->body);
  }

  Expr is_leader() const {
    const int span = out_.threads / position_.groups;
    Expr leads = position_.lanes == span ? hi::const_true() : remainder(thread_number(), span) < position_.lanes;
    return out_.cluster == 1 || position_.rank ? leads : leads && cluster_rank(out_.cluster) == 0;
  }

  std::optional<Collective> collective() const {
    const auto found = kernel_.collectives.find(producer_);
    if (found == kernel_.collectives.end()) return std::nullopt;
    Collective result{found->second, {}, 0};
    for (const std::string& name : {producer_, producer_ + ".0", producer_ + ".1"}) {
      if (!allocations_.contains(name)) continue;
      result.buffers.emplace_back(name, allocations_.at(name)->type);
      result.elements = allocations_.at(name)->constant_allocation_size();
    }
    return result;
  }

  Stmt visit(const hi::For* op) override {
    const hi::ScopedValue restore(position_);
    const bool is_lanes = op->for_type == hi::ForType::GPULane;
    if (!is_lanes && op->for_type != hi::ForType::GPUThread && !is_cluster_loop(op)) {
      position_.repeats = true;
      return IRMutator::visit(op);
    }
    const int count = *hi::as_const_int(op->extent);
    const int stride = is_lanes ? 1 : out_.threads / count;
    Sequence sequence;
    if (is_cluster_loop(op)) {
      position_.rank = true;
      sequence.let_exactly(op->name, cluster_rank(count));
    } else {
      (is_lanes ? position_.lanes : position_.groups) = count;
      sequence.let_exactly(op->name, remainder(quotient(thread_number(), stride), count));
    }
    sequence << mutate(op->body);
    if (const auto reduction = collective()) {
      sequence << (is_cluster_loop(op) ? reduce_over_cluster(*reduction, out_)
                                       : reduce_over_threads(*reduction, stride, count, position_.repeats, out_));
    }
    return sequence.done();
  }

  const Kernel& kernel_;
  LoweredKernel& out_;
  Position position_;
  std::string producer_;
  std::map<std::string, const hi::Allocate*> allocations_;
};

}  // namespace

Stmt bind_threads(const Stmt& s, const Kernel& kernel, Symbols& symbols, LoweredKernel& out) {
  const Stmt body = BindThreads(kernel, out).mutate(s);
  // A product's preamble starts after that kernel's own wait.
  if (out.tiles) return body;
  Sequence sequence;
  if (kernel.warms_cache) sequence << warm_cache(body, symbols);
  if (out.cluster > 1) sequence << prepare_cluster(out);
  if (symbols.program().target.capability >= 90) {
    sequence << (kernel.admits_successor_at_once ? hi::Block::make(admit_successor(), await_predecessor())
                                                 : hi::Block::make(await_predecessor(), admit_successor()));
  }
  return (sequence << body).done();
}

}  // namespace tilewright::lowering
