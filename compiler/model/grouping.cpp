#include "compiler/model/grouping.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/model/partition.h"
#include "compiler/planning/algebra.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;

// In statements: from a sweep's scores to its last total, and between two products that share a launch.
constexpr int kMaxSweepSpan = 64;
constexpr int kPartnerDistance = 12;
constexpr int64_t kMaxSweepColumns = 512;
constexpr int kMaxLightReductions = 4;  // Two layer norms.
constexpr double kVastElements = 1 << 26;
constexpr double kMaxCounterElements = 1024;

class Grouper {
 public:
  Grouper(const Draft& draft, const Flow& flow) : draft_(draft), flow_(flow), groups_(draft, flow) {}

  std::vector<std::vector<int>> run() {
    for (const auto rule : {&Grouper::keep_sweep_whole, &Grouper::join_epilogue, &Grouper::join_routed,
                            &Grouper::join_partner, &Grouper::join_light, &Grouper::join_counters}) {
      for (int i = 0; i < std::ssize(draft_.statements); ++i) (this->*rule)(i);
    }
    for (int i = static_cast<int>(draft_.statements.size()); i-- > 0;) join_only_reader(i);
    return groups_.in_order();
  }

 private:
  const ir::Statement& at(int i) const { return draft_.statements[i]; }
  bool is_product(int i) const { return flow_.products[i].has_value(); }
  bool is_prepared(int i) const { return flow_.constants[at(i).target]; }
  bool is_pointwise(int i) const { return at(i).kind == ir::Statement::Kind::Define && !has_reduction(at(i).value); }
  bool is_light(int i) const { return products_with(i).empty(); }

  bool reads_elementwise(int i, int tensor) const {
    return std::ranges::all_of(reads_of(at(i), tensor),
                               [&](const Expr& read) { return is_elementwise(draft_, read, at(i).loops); });
  }

  std::vector<int> products_with(int i) const {
    std::vector<int> products = groups_.members(i);
    std::erase_if(products, [&](int member) { return !is_product(member); });
    return products;
  }

  bool merge(const std::vector<int>& statements) {
    return std::ranges::all_of(statements, [&](int i) { return is_prepared(i) == is_prepared(statements[0]); }) &&
           groups_.merge(statements);
  }

  // The reduction of `reader` that walks a whole axis of `tensor`, or null.
  Expr total_of(int reader, int tensor) const {
    const auto walks = [&](const Expr& reduction) {
      return ir::is_reduction(reduction->op) && !ir::is_ranked(reduction->op) &&
             ir::any_node(reduction->term(), [&](const Expr& read) {
               const auto is_key = [&](const Expr& position) { return is_index(position, reduction->id); };
               return is_read_of(read, tensor) && std::ranges::any_of(read->operands, is_key);
             });
    };
    const std::vector<Expr> found = outermost(at(reader).value, walks);
    return found.empty() ? nullptr : found[0];
  }

  // Whether a product of the scores has few enough columns to stay in registers.
  bool is_narrow(int product, int scores) const {
    const Expr read = reads_of(at(product), scores)[0];
    return std::ranges::all_of(at(product).loops, [&](const ir::Loop& loop) {
      return uses_index(read, loop.index) || planning::constant_of(loop.extent).value_or(0) <= kMaxSweepColumns;
    });
  }

  // A product's scores, all that is computed from them at their size, and the totals that end those; nothing if any of
  // that size is needed elsewhere. Attention is one, and a loss or an argmax over logits.
  std::set<int> sweep_from(int scores) const {
    const bool has_weights = flow_.has_weights(*flow_.products[scores]);
    const double elements = draft_.elements(at(scores).target);
    std::set<int> members = {scores};
    bool is_reduced = false;
    for (std::vector<int> open = {scores}; !open.empty();) {
      const int tensor = at(open.back()).target;
      open.pop_back();
      if (!flow_.is_value(tensor)) return {};
      for (int reader : flow_.readers[tensor]) {
        const Expr total = total_of(reader, tensor);
        if (is_product(reader) && (has_weights || flow_.has_weights(*flow_.products[reader]))) return {};
        // The operand of later scores is none itself, as the gradient that attention is given.
        if (is_product(reader) && !total && reads_tensor(flow_.products[reader]->sum, tensor)) return {};
        const bool is_whole = at(reader).loops.size() >= at(scores).loops.size() &&
                              draft_.elements(at(reader).target) >= elements && !(is_product(reader) && total);
        if (is_product(reader) && !is_whole && !(total && is_narrow(reader, tensor))) return {};
        // The sums of a norm are no totals: they come with a projection whose results are kept.
        is_reduced = is_reduced || (total && (!has_weights || (total->op != Op::Sum && total->reduction_depth == 1)));
        if (!members.insert(reader).second) continue;
        if (reader > scores + kMaxSweepSpan) return {};
        if (is_whole) open.push_back(reader);
      }
    }
    return is_reduced ? members : std::set<int>();
  }

  void keep_sweep_whole(int scores) {
    if (!is_product(scores) || groups_.members(scores).size() > 1) return;
    std::set<int> members = sweep_from(scores);
    if (members.empty()) return;
    // With whatever lies between two members, as the reciprocal of a total does.
    const auto among = [](const std::vector<int>& some, const std::set<int>& all) {
      return std::ranges::any_of(some, [&](int one) { return all.contains(one); });
    };
    std::set<int> later = members;
    for (int i = scores; i < *members.rbegin(); ++i) {
      if (among(groups_.before(i), later)) later.insert(i);
    }
    for (auto i = later.rbegin(); i != later.rend(); ++i) {
      // A product there would be a whole branch beside a residual.
      if (among(groups_.after(*i), members) && members.insert(*i).second && is_product(*i)) return;
    }
    merge({members.begin(), members.end()});
  }

  // Whether a thread that holds an element of the group's result has all that `reader` needs of it.
  bool follows_elementwise(int reader, int writer) const {
    bool has_own = false;
    for (int member : groups_.members(writer)) {
      for (const Expr& read : reads_of(at(reader), at(member).target)) {
        const bool is_own = is_elementwise(draft_, read, at(reader).loops);
        if (!is_own && read->operands.size() >= at(writer).loops.size()) return false;
        has_own = has_own || is_own;
      }
    }
    return has_own;
  }

  // Whether the two groups are a product each, of one shape and with one operand, as a gate and an up projection are.
  bool are_partners(int a, int b) const {
    const std::vector<int> first = products_with(a);
    const std::vector<int> second = products_with(b);
    if (first.size() != 1 || second.size() != 1 || first == second ||
        !planning::same_values(extents_of(at(first[0]).loops), extents_of(at(second[0]).loops))) {
      return false;
    }
    const Product& one = *flow_.products[first[0]];
    const Product& other = *flow_.products[second[0]];
    return one.depth.size() == 1 && other.depth.size() == 1 &&
           std::ranges::any_of(one.factors, [&](const Expr& factor) {
             return factor->op == Op::Read && !flow_.constants[factor->id] && reads_tensor(other.sum, factor->id);
           });
  }

  // The squares for a norm, or the scaled gradient that its sums take, would be stored beside what they are made from.
  bool is_better_unstored(int i, int writer) const {
    const std::vector<int>& readers = flow_.readers[at(i).target];
    const auto reduces = [&](int reader) { return !is_product(reader) && has_reduction(at(reader).value); };
    if (!flow_.is_value(at(i).target)) return false;
    const auto starts_a_launch = [&](int reader) {
      return !is_product(reader) && (reduces(reader) || !reads_elementwise(reader, at(i).target));
    };
    if (draft_.bytes(at(i).target) > draft_.bytes(at(writer).target))
      return std::ranges::any_of(readers, starts_a_launch);
    return std::ranges::all_of(readers, reduces) && flow_.readers[at(writer).target].size() > 1;
  }

  // Biases, activations, residuals and writes to a cache go with the last product that they follow.
  void join_epilogue(int i) {
    if (!(is_pointwise(i) || is_placed_store(at(i))) || !is_light(i)) return;
    std::vector<int> writers = groups_.before(i);
    std::erase_if(writers, [&](int writer) {
      return !flow_.sources[i].contains(at(writer).target) || at(writer).kind != ir::Statement::Kind::Define ||
             is_light(writer) || !follows_elementwise(i, writer) || is_better_unstored(i, writer);
    });
    std::ranges::sort(writers, std::greater{}, [&](int writer) { return std::pair(groups_.place(writer), writer); });
    for (int writer : writers) {
      if ((is_light(i) || are_partners(i, writer)) && !merge({i, writer})) merge(with_own_values({i, writer}));
    }
  }

  // Those that only the first statement reads may stand too late for it to move up without them.
  std::vector<int> with_own_values(std::vector<int> statements) const {
    const int reader = statements[0];
    std::ranges::copy_if(groups_.before(reader), std::back_inserter(statements), [&](int other) {
      return is_pointwise(other) && groups_.members(other).size() == 1 && groups_.after(other).size() == 1 &&
             flow_.is_value(at(other).target) && reads_elementwise(reader, at(other).target);
    });
    return statements;
  }

  // The tensors by which data chooses a product's weights.
  std::set<int> keys_of(int i) const {
    std::set<int> keys;
    ir::for_each_node(flow_.products[i]->factors, [&](const Expr& read) {
      if (read->op != Op::Read || !flow_.constants[read->id]) return;
      ir::for_each_node(read->operands, [&](const Expr& key) {
        if (key->op == Op::Read && !flow_.constants[key->id]) keys.insert(key->id);
      });
    });
    return keys;
  }

  // An expert's products share one sort of the rows. Nor is a product computed in full for a reader that picks from it.
  void join_routed(int i) {
    for (int writer : groups_.before(i)) {
      const std::vector<int> products = products_with(writer);
      if (products.empty()) continue;
      const int result = at(writer).target;
      const auto picks = [](const Expr& read) { return ir::any_node(read->operands, planning::is_read); };
      const bool is_picked = flow_.is_value(result) && flow_.readers[result].size() == 1 &&
                             std::ranges::any_of(reads_of(at(i), result), picks);
      if (is_picked || (is_product(i) && !keys_of(i).empty() && keys_of(i) == keys_of(products[0]))) merge({i, writer});
    }
  }

  // Siblings whose weights are too large to join still run two in a launch.
  void join_partner(int i) {
    if (!is_product(i) || groups_.members(i).size() > 1) return;
    for (int other = i - 1; other >= std::max(i - kPartnerDistance, 0); --other) {
      if (groups_.members(other).size() == 1 && are_partners(i, other) && merge({i, other})) return;
    }
  }

  // Whether `i` reduces across the results of a reduction in a vast group, as the mean of a loss does. It needs a
  // launch of its own anyway, and in one piece the reference would have to do all the work to check one element.
  bool reduces_vast_rows(int i, int group) const {
    const auto is_vast = [&](int source) { return draft_.elements(source) > kVastElements; };
    const auto reads_vast = [&](int member) { return std::ranges::any_of(flow_.sources[member], is_vast); };
    if (!has_reduction(at(i).value) || std::ranges::none_of(groups_.members(group), reads_vast)) return false;
    return std::ranges::any_of(groups_.members(group), [&](int rows) {
      const auto follows = [&](int earlier) { return earlier >= rows && groups_.are_together(earlier, rows); };
      return has_reduction(at(rows).value) &&
             !planning::same_values(extents_of(at(i).loops), extents_of(at(rows).loops)) &&
             std::ranges::any_of(groups_.before(i), follows);
    });
  }

  // What lies between the same products goes together, where one part reads another or both read one result. A table
  // that all layers read lies before all products, and so joins none of them.
  void join_light(int i) {
    int depth = 0;
    for (int earlier : groups_.before(i)) depth = std::max(depth, depths_[earlier] + (is_product(earlier) ? 1 : 0));
    depths_.push_back(depth);
    if (!is_light(i)) return;
    std::vector<int> neighbours(groups_.before(i).rbegin(), groups_.before(i).rend());
    // An overwrite must follow the readers of the old value, but gains nothing by their company.
    std::erase_if(neighbours, [&](int other) {
      return at(other).target != at(i).target && !flow_.sources[i].contains(at(other).target);
    });
    for (int source : flow_.sources[i]) {
      if (!flow_.is_settled(source)) continue;
      const auto [last, is_first] = light_readers_.try_emplace({source, depth}, i);
      const int other = std::exchange(last->second, i);
      const bool shares_result = flow_.is_value(source) && flow_.constants[source] == is_prepared(i);
      const bool has_same_loops = planning::same_values(extents_of(at(i).loops), extents_of(at(other).loops));
      if (!is_first && (shares_result || (has_same_loops && !is_prepared(i)))) neighbours.push_back(other);
    }
    const auto reductions = [&](int member) {
      return std::ranges::count_if(groups_.members(member), [&](int one) { return has_reduction(at(one).value); });
    };
    for (int other : neighbours) {
      if (depths_[other] == depth && is_light(other) && !groups_.are_together(i, other) &&
          reductions(i) + reductions(other) <= kMaxLightReductions && !reduces_vast_rows(i, other)) {
        merge({i, other});
      }
    }
  }

  // Small updates that nothing waits for, such as each layer's length of its cache, share a launch at the end.
  void join_counters(int i) {
    if (!is_pointwise(i) || groups_.members(i).size() > 1 || !groups_.after(i).empty() ||
        draft_.elements(at(i).target) > kMaxCounterElements) {
      return;
    }
    if (last_counter_ >= 0) merge({i, last_counter_});
    last_counter_ = i;
  }

  // Values that one piece alone needs are computed there, as are those that a gradient takes from the forward pass.
  void join_only_reader(int i) {
    std::optional<int> reader;
    for (int member : groups_.members(i)) {
      const int value = at(member).target;
      if (!is_pointwise(member) || !flow_.is_value(value) || draft_.pinned.contains(value)) return;
      for (int other : flow_.readers[value]) {
        if (groups_.are_together(other, i)) continue;
        const bool can_compute = is_light(other) || reads_elementwise(other, value);
        if (!can_compute || !groups_.are_together(other, reader.value_or(other))) return;
        reader = other;
      }
    }
    if (reader) merge({i, *reader});
  }

  const Draft& draft_;
  const Flow& flow_;
  Partition groups_;
  std::vector<int> depths_;                           // The most products on a path to each statement.
  std::map<std::pair<int, int>, int> light_readers_;  // The last one of a tensor at a depth.
  int last_counter_ = -1;
};

}  // namespace

std::vector<std::vector<int>> group_statements(const Draft& draft, const Flow& flow) {
  return Grouper(draft, flow).run();
}

}  // namespace tilewright::model
