#include "compiler/reference/stray_indices.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <unordered_set>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/reference/evaluator.h"
#include "compiler/reference/parallel.h"
#include "compiler/reference/sampling.h"

namespace tilewright::reference {
namespace {

using ir::Expr;
using ir::Op;

constexpr int64_t kInRange = INT64_MIN;
// For each index.
constexpr int64_t kMostAccesses = 1 << 25;
constexpr int64_t kMostWork = 8 * kMostAccesses;
constexpr int64_t kBlock = 1024;

// Around an access: a loop or a reduction, or the condition of a `where`.
struct Enclosure {
  ir::Loop loop;
  Expr condition;
};

class Search {
 public:
  Search(const ir::Operator& op, const Arguments& arguments) : op_(op), arguments_(arguments) {}

  std::vector<StrayIndex> run() {
    for (; current_ < op_.statements.size(); ++current_) {
      const ir::Statement& statement = op_.statements[current_];
      enclosures_.clear();
      visited_.clear();
      for (const ir::Loop& loop : statement.loops) {
        walk(loop.extent);
        enclosures_.push_back({loop});
      }
      check_access(statement.target, statement.indices, true);
      for (const Expr& root : statement.expressions()) walk(root);
      const bool is_loop = statement.kind != ir::Statement::Kind::Define;
      if (!is_loop && !comes_from_data(statement.value)) without_data_.insert(statement.target);
      if (is_loop || comes_from_data(statement.value)) without_data_.erase(statement.target);
    }
    return strays_;
  }

 private:
  bool comes_from_data(const Expr& root) const {
    return ir::any_node(root, [&](const Expr& expr) {
      return expr->op == Op::Scalar || (expr->op == Op::Read && !without_data_.contains(expr->id));
    });
  }

  void walk_within(Enclosure enclosure, const Expr& expr) {
    enclosures_.push_back(std::move(enclosure));
    walk(expr);
    enclosures_.pop_back();
  }

  void walk(const Expr& expr) {
    if (!visited_.insert(expr.get()).second) return;
    const std::vector<Expr>& operands = expr->operands;
    if (expr->op == Op::Where || expr->op == Op::And || expr->op == Op::Or) {
      walk(operands[0]);
      const Expr otherwise = ir::unary(Op::Not, operands[0]);
      walk_within({{}, expr->op == Op::Or ? otherwise : operands[0]}, operands[1]);
      if (expr->op == Op::Where) walk_within({{}, otherwise}, operands[2]);
    } else if (ir::is_reduction(expr->op)) {
      walk(expr->extent());
      if (ir::is_ranked(expr->op)) walk(expr->place());
      walk_within({{expr->id, expr->extent()}}, expr->term());
    } else {
      for (const Expr& operand : operands) walk(operand);
      if (expr->op == Op::Read) check_access(expr->id, operands, false);
    }
  }

  // An index also comes from data where the length of its loop does.
  bool is_data_index(const Expr& index) const {
    return comes_from_data(index) || std::ranges::any_of(enclosures_, [&](const Enclosure& around) {
             return !around.condition && ir::uses_index(index, around.loop.index) &&
                    comes_from_data(around.loop.extent);
           });
  }

  void check_access(int tensor, const std::vector<Expr>& indices, bool is_write) {
    const std::string& name = op_.tensors[tensor].name;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      if (std::ranges::count(strays_, name, &StrayIndex::tensor) || !is_data_index(indices[axis])) continue;
      const int64_t length = ir::shape_at(op_, tensor, arguments_.sizes)[axis];
      const int64_t stray = find_stray(indices[axis], length);
      if (stray == kInRange) continue;
      strays_.push_back({name, fmt::format("`{}` is {} out of range: an index from data is {} on axis {}, whose length "
                                           "is {}; such a {}",
                                           name, is_write ? "written" : "read", stray, axis, length,
                                           is_write ? "write is dropped" : "read gives 0")});
    }
  }

  // Defines a tensor over just the loops that `index` depends on. It holds the index where that strays.
  ir::Statement probe_of(const Expr& index, int64_t length) const {
    const Expr fine = ir::integer(kInRange);
    const Expr is_outside = ir::binary(Op::Or, ir::binary(Op::Less, index, ir::integer(0)),
                                       ir::binary(Op::LessEqual, ir::integer(length), index));
    ir::Statement probe;
    probe.value = ir::where(is_outside, ir::binary(Op::Max, index, ir::integer(kInRange + 1)), fine);
    double elements = 1;
    for (auto around = enclosures_.rbegin(); around != enclosures_.rend(); ++around) {
      const auto& [id, extent] = around->loop;
      if (around->condition || !ir::uses_index(probe.value, id)) {
        const Expr happens = around->condition ? around->condition : ir::binary(Op::Less, ir::integer(0), extent);
        probe.value = ir::where(happens, probe.value, fine);
        continue;
      }
      const int64_t turns = ir::is_size_expr(extent) ? ir::evaluate_size(op_, extent, arguments_.sizes) : 0;
      if (turns > 0 && probe.loops.size() < plan::kMaxRank && elements * turns <= plan::kMaxElements) {
        elements *= static_cast<double>(turns);
        probe.loops.insert(probe.loops.begin(), around->loop);
      } else {
        probe.value = ir::reduce(Op::MaxOver, id, extent, probe.value);
      }
    }
    probe.indices = ir::indices_of(probe.loops);
    return probe;
  }

  int64_t find_stray(const Expr& index, int64_t length) const {
    ir::Statement probe = probe_of(index, length);
    const ir::Statement& statement = op_.statements[current_];
    // Only running the whole loop would tell what it reads from its own target.
    if (statement.kind != ir::Statement::Kind::Define && ir::reads_tensor(probe.value, statement.target))
      return kInRange;
    ir::Operator probing = op_;
    probing.statements.resize(current_);
    probe.target = probing.add_tensor({"probe", ir::Role::Let, ElementType::I64});
    for (const ir::Loop& loop : probe.loops) probing.tensors.back().shape.push_back(loop.extent);
    probing.statements.push_back(std::move(probe));
    const Program program(probing, arguments_);
    return first_stray(program, *program.latest.back());
  }

  static int64_t first_stray(const Program& program, const Version& probe) {
    int64_t count = 1;
    for (int64_t extent : probe.shape) count *= extent;
    const int64_t blocks = (count + kBlock - 1) / kBlock;
    const int64_t stride = scattering_stride(blocks);
    std::atomic<int64_t> work = 0;
    std::atomic<int64_t> first = count;
    // From the last block, where a shifted index is likeliest to stray.
    parallel_for(std::min(blocks, kMostAccesses / kBlock), 1, [&](int64_t turn, int64_t) {
      Evaluator evaluator(program);
      const int64_t begin = (blocks - 1 + turn * stride) % blocks * kBlock;
      for (int64_t at = begin; at < begin + kBlock && at < first && work + evaluator.work() < kMostWork; ++at) {
        const Estimate index = evaluator.element(probe, at);
        if (index.integer == kInRange || !index.is_exact()) continue;
        for (int64_t known = first; at < known && !first.compare_exchange_weak(known, at);) continue;
      }
      work += evaluator.work();
    });
    return first < count ? Evaluator(program).element(probe, first).integer : kInRange;
  }

  const ir::Operator& op_;
  const Arguments& arguments_;
  size_t current_ = 0;
  std::vector<Enclosure> enclosures_;
  std::unordered_set<const ir::Node*> visited_;
  std::set<int> without_data_;  // Tensors computed from indices and sizes alone.
  std::vector<StrayIndex> strays_;
};

}  // namespace

std::vector<StrayIndex> find_stray_indices(const ir::Operator& op, const Arguments& arguments) {
  std::vector<StrayIndex> strays;
  on_deep_stack([&] { strays = Search(op, arguments).run(); });
  return strays;
}

}  // namespace tilewright::reference
