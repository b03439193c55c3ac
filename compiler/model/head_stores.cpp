#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/lines.h"
#include "compiler/model/indices.h"
#include "compiler/model/passes.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/normalize.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;
using Kind = ir::Statement::Kind;

// With more rows, results are better stored in whole tiles, and turned by a launch of their own.
constexpr double kMostRowsForHeadStores = 64;
// Weights load in place where the columns that go together are runs of whole tiles.
constexpr int64_t kTileColumns = 64;

// Which columns of a head one thread holds: one, one from each half, or two neighbours.
struct Pairing {
  enum Form { Single, Halves, Neighbours };

  Form form;
  int64_t width;  // Of a head.

  int members() const { return form == Single ? 1 : 2; }
  int64_t pairs() const { return width / members(); }
  Expr place(const Expr& pair, int member) const {
    return form == Neighbours ? pair * 2 + member : pair + member * pairs();
  }
};

// A statement that walks a product's rows, some of its heads, and the places in a head.
struct HeadWalk {
  ir::Statement statement;
  std::map<int, Expr> rows;  // Its own indices, as the product's.
  std::optional<ir::Loop> head;
  ir::Loop place;
};

std::optional<HeadWalk> as_head_walk(const ir::Statement& statement, const ir::Statement& product) {
  const std::vector<Expr> reads = reads_of(statement, product.target);
  if (reads.empty() || !is_placed_store(statement)) return std::nullopt;
  HeadWalk walk{statement};
  for (size_t axis = 0; axis + 1 < product.loops.size(); ++axis) {
    const ir::Loop& row = product.loops[axis];
    if (is_unit(row.extent)) continue;
    const ir::Loop* own = loop_of(statement.loops, reads[0]->operands[axis]);
    if (!own || !planning::same_value(own->extent, row.extent) ||
        !walk.rows.emplace(own->index, ir::index(row.index)).second) {
      return std::nullopt;
    }
  }
  std::vector<ir::Loop> others;
  for (const ir::Loop& loop : statement.loops) {
    if (is_unit(loop.extent)) walk.rows[loop.index] = ir::integer(0);
    if (walk.rows.contains(loop.index)) continue;
    if (planning::constant_of(loop.extent).value_or(0) < 1) return std::nullopt;
    others.push_back(loop);
  }
  if (others.empty() || others.size() > 2) return std::nullopt;
  walk.place = others.back();
  if (others.size() == 2) walk.head = others[0];
  return walk;
}

// The product's loops, and its results, once its columns go by heads and pairs.
struct Paired {
  Pairing pairing;
  std::vector<ir::Loop> loops;
  Expr head;
  Expr pair;
  std::vector<int> results;  // For each member.
};

class HeadStores {
 public:
  explicit HeadStores(Draft& draft) : draft_(draft), flow_(draft), statements_(std::exchange(draft.statements, {})) {}

  void run() {
    for (int i = 0; i < std::ssize(statements_); ++i) {
      const ir::Statements own = replaced_.contains(i) ? replaced_[i] : ir::Statements{statements_[i]};
      std::ranges::copy(own, std::back_inserter(draft_.statements));
      if (has_few_rows(i) && !pair_columns(statements_[i])) move_stores(statements_[i]);
    }
  }

 private:
  bool has_few_rows(int i) const {
    const ir::Statement& product = statements_[i];
    const auto is_replaced = [&](int reader) { return replaced_.contains(reader); };
    if (!flow_.products[i] || flow_.products[i]->depth.size() > 1 || !flow_.has_weights(*flow_.products[i]) ||
        !flow_.is_value(product.target) || flow_.constants[product.target] || product.loops.empty() ||
        std::ranges::any_of(flow_.readers[product.target], is_replaced)) {
      return false;
    }
    const auto columns = static_cast<double>(planning::constant_of(product.loops.back().extent).value_or(0));
    return columns > 0 && draft_.elements(product.target) <= kMostRowsForHeadStores * columns;
  }

  // Without pairs, the product stays as it is.
  void move_stores(const ir::Statement& product) {
    for (int reader : flow_.readers[product.target]) {
      const auto walk = as_head_walk(statements_[reader], product);
      if (!walk) continue;
      Paired paired = flat(product, {Pairing::Single, walk->place.extent->integer});
      paired.results = {product.target};
      if (const auto moved = moved_onto(*walk, product, paired)) replaced_[reader] = *moved;
    }
  }

  bool pair_columns(const ir::Statement& product) {
    std::map<int, HeadWalk> walks;
    bool has_pairs = false;
    for (const auto& [position, store] : stores_of(product.target)) {
      const auto walk = as_head_walk(store, product);
      if (!walk || replaced_.contains(position)) return false;
      has_pairs = has_pairs || (walk->head && reads_of(store, product.target).size() > 1);
      walks.emplace(position, *walk);
    }
    if (!has_pairs) return false;
    const int64_t width = walks.begin()->second.place.extent->integer;
    return width % 2 == 0 && (pair_columns(product, walks, {Pairing::Halves, width}) ||
                              pair_columns(product, walks, {Pairing::Neighbours, width}));
  }

  bool pair_columns(const ir::Statement& product, const std::map<int, HeadWalk>& walks, const Pairing& pairing) {
    const bool is_in_place = pairing.form == Pairing::Halves && pairing.pairs() % kTileColumns == 0;
    const std::vector<Expr> weights = weights_of(product);
    double bytes = 0;
    for (const Expr& weight : weights) bytes += draft_.bytes(weight->id);
    if (weights.empty() || (!is_in_place && bytes > kMaxCopiedWeightBytes)) return false;

    Paired paired = is_in_place ? by_heads(product, pairing) : flat(product, pairing);
    const ir::Tensor whole = draft_.tensor(product.target);
    for (int member = 0; member < 2; ++member)
      paired.results.push_back(draft_.program.add_temporary(whole.name, whole.type, extents_of(paired.loops)));
    std::map<int, ir::Statements> moved;
    for (const auto& [position, walk] : walks) {
      const auto stores = moved_onto(walk, product, paired);
      if (!stores) return false;
      moved[position] = *stores;
    }
    replaced_.merge(moved);
    for (int member = 0; member < 2; ++member) {
      const Expr column = paired.head * pairing.width + pairing.place(paired.pair, member);
      const Expr value = ir::replace_outermost(product.value, [&](const Expr& expr) -> Expr {
        const bool is_copied = !is_in_place && std::ranges::any_of(weights, std::bind_front(ir::equal, expr));
        return is_copied ? copy_of(expr, product, paired.loops.back(), column) : nullptr;
      });
      const Expr own = ir::substitute(value, {{product.loops.back().index, column}});
      draft_.statements.push_back(
          draft_.program.define(paired.results[member], paired.loops, ir::on_line(own, ir::line_of(product.value))));
    }
    return true;
  }

  // The statements that read a result, each as a `for`. What is only written to a cache is computed by those writes.
  std::map<int, ir::Statement> stores_of(int result) const {
    std::map<int, ir::Statement> stores;
    for (int reader : flow_.readers[result]) {
      ir::Statement statement = statements_[reader];
      const std::vector<int>& later = flow_.readers[statement.target];
      const auto is_store = [&](int next) { return is_placed_store(statements_[next]); };
      const auto is_settled = [&](int source) { return flow_.is_settled(source); };
      const bool is_value = flow_.is_value(statement.target) && !has_reduction(statement.value);
      if (is_value && std::ranges::all_of(later, is_store) && std::ranges::all_of(flow_.sources[reader], is_settled)) {
        for (int next : later) write_into(stores.emplace(next, statements_[next]).first->second, statement);
        continue;
      }
      if (is_value) statement.kind = Kind::Assign;
      stores.emplace(reader, statement);
    }
    return stores;
  }

  void write_into(ir::Statement& reader, const ir::Statement& definition) const {
    planning::Bounds bounds = planning::bounds_in(draft_.program, reader);
    transform(reader, [&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& expr) {
        return is_read_of(expr, definition.target) ? written_out(draft_.program, definition, expr, bounds) : expr;
      });
    });
  }

  // The reads that run along the columns. None unless all are plain ones, of constants that tensor cores read in place.
  std::vector<Expr> weights_of(const ir::Statement& product) const {
    const ir::Loop& column = product.loops.back();
    const std::vector<Expr> reads = outermost(
        product.value, [&](const Expr& expr) { return expr->op == Op::Read && uses_index(expr, column.index); });
    const auto is_plain = [&](const Expr& read) {
      const ElementType type = draft_.tensor(read->id).type;
      const auto moves = [&](const Expr& at) { return uses_index(at, column.index); };
      return flow_.is_constant(read) && is_float(type) && !is_narrow_float(type) &&
             std::ranges::count_if(read->operands, moves) == 1 &&
             is_index(*std::ranges::find_if(read->operands, moves), column.index);
    };
    return std::ranges::all_of(reads, is_plain) ? reads : std::vector<Expr>();
  }

  // Prepares the weights of the columns `column`, which is a function of `loop`, and gives the read of those.
  Expr copy_of(const Expr& weight, const ir::Statement& product, const ir::Loop& loop, const Expr& column) {
    const ir::Tensor tensor = draft_.tensor(weight->id);
    const auto is_column = [&](const Expr& at) { return is_index(at, product.loops.back().index); };
    const size_t axis = std::ranges::find_if(weight->operands, is_column) - weight->operands.begin();
    ir::Statement copy{.loops = draft_.program.loops_over(tensor.shape)};
    copy.loops[axis] = loop;
    std::vector<Expr> at = indices_of(copy.loops);
    at[axis] = column;
    copy.value = draft_.program.read(weight->id, at);
    // Joined weights are not held in both orders.
    const int source = flow_.definitions[weight->id];
    if (source >= 0 && !has_reduction(statements_[source].value)) write_into(copy, statements_[source]);
    const Expr value = ir::on_line(copy.value, ir::line_of(product.value));
    const int let = draft_.add_let(tensor.name, tensor.type, copy.loops, value)->id;
    draft_.pinned.insert(let);
    at = weight->operands;
    at[axis] = ir::index(loop.index);
    return draft_.program.read(let, at);
  }

  Paired flat(const ir::Statement& product, const Pairing& pairing) {
    Paired paired{pairing, product.loops};
    paired.loops.back() = draft_.program.add_loop(product.loops.back().extent / pairing.members());
    paired.head = ir::index(paired.loops.back().index) / pairing.pairs();
    paired.pair = ir::index(paired.loops.back().index) % pairing.pairs();
    return paired;
  }

  Paired by_heads(const ir::Statement& product, const Pairing& pairing) {
    Paired paired{pairing, product.loops};
    paired.loops.back() = draft_.program.add_loop(product.loops.back().extent / pairing.width);
    paired.head = ir::index(paired.loops.back().index);
    paired.pair = ir::index(paired.loops.emplace_back(draft_.program.add_loop(ir::integer(pairing.pairs()))).index);
    return paired;
  }

  // A store for each member of a pair, over the product's loops. Other heads' turns write out of range.
  std::optional<ir::Statements> moved_onto(const HeadWalk& walk, const ir::Statement& product, const Paired& paired) {
    const Pairing& pairing = paired.pairing;
    const int64_t columns = product.loops.back().extent->integer;
    const ir::Loop head = walk.head.value_or(draft_.program.add_loop(ir::integer(1)));
    const std::vector<Expr>& shape = draft_.tensor(walk.statement.target).shape;
    const auto is_heads_axis = [&](size_t axis) {
      const Expr at = ir::substitute(walk.statement.indices[axis], walk.rows);
      return ir::equal(shape[axis], head.extent) && (walk.head ? is_index(at, head.index) : planning::is_number(at, 0));
    };
    size_t axis = 0;
    while (axis < shape.size() && !is_heads_axis(axis)) ++axis;
    if (axis == shape.size() || walk.place.extent->integer != pairing.width || columns % pairing.width != 0)
      return std::nullopt;

    ir::Statements stores;
    const ir::Loop pair = draft_.program.add_loop(ir::integer(pairing.pairs()));
    for (int member = 0; member < pairing.members(); ++member) {
      ir::Statement& store = stores.emplace_back(walk.statement);
      std::map<int, Expr> renamed = walk.rows;
      renamed[walk.place.index] = pairing.place(ir::index(pair.index), member);
      store.loops = planning::joined<ir::Loop>({product.loops.begin(), product.loops.end() - 1}, {head, pair});
      Indices indices(draft_.program, store);
      transform(store, [&](const Expr& root) { return indices.simplify(ir::substitute(root, renamed)); });
      const auto first_head = read_members(store, product, paired);
      if (!first_head || *first_head < 0 || (*first_head + head.extent->integer) * pairing.width > columns)
        return std::nullopt;
      store.indices[axis] = ir::index(head.index);
      store.loops = paired.loops;
      transform(store, [&](const Expr& root) {
        return ir::substitute(root, {{head.index, paired.head - *first_head}, {pair.index, paired.pair}});
      });
      store.value = ir::on_line(store.value, ir::line_of(walk.statement.value));
    }
    return stores;
  }

  // Makes a store, whose last loops are a head and a pair, read the members' results. Gives its first head among the
  // product's, unless it reads beyond its pair.
  std::optional<int64_t> read_members(ir::Statement& store, const ir::Statement& product, const Paired& paired) const {
    const Pairing& pairing = paired.pairing;
    const ir::Loop& heads = store.loops.end()[-2];
    const Expr head = is_unit(heads.extent) ? ir::integer(0) : ir::index(heads.index);
    const Expr pair = ir::index(store.loops.back().index);
    const std::vector<Expr> reads = reads_of(store, product.target);
    if (reads.empty()) return std::nullopt;
    const Expr start =
        ir::substitute(reads[0]->operands.back(), {{heads.index, ir::integer(0)}, {pair->id, ir::integer(0)}});
    const int64_t first_head = planning::constant_of(ir::rewrite(start, planning::folded)).value_or(0) / pairing.width;
    bool is_own = true;
    transform(store, [&](const Expr& root) {
      return ir::replace_outermost(root, [&](const Expr& read) -> Expr {
        if (!is_read_of(read, product.target)) return nullptr;
        std::vector<Expr> at;
        for (const ir::Loop& row : product.loops)
          at.push_back(is_unit(row.extent) ? ir::integer(0) : ir::index(row.index));
        for (int member = 0; member < pairing.members(); ++member) {
          at.back() = (head + first_head) * pairing.width + pairing.place(pair, member);
          if (planning::same_values(read->operands, at))
            return draft_.program.read(paired.results[member], indices_of(paired.loops));
        }
        is_own = false;
        return read;
      });
    });
    return is_own ? std::optional(first_head) : std::nullopt;
  }

  Draft& draft_;
  Flow flow_;
  ir::Statements statements_;
  std::map<int, ir::Statements> replaced_;  // By position.
};

}  // namespace

void store_heads_from_products(Draft& draft) { HeadStores(draft).run(); }

}  // namespace tilewright::model
