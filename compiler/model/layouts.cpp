#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/lines.h"
#include "compiler/model/passes.h"
#include "compiler/planning/algebra.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;

constexpr int64_t kLeastChannels = 4;

// The axis `from` goes right before the axis `to`, which may be the rank.
struct Move {
  size_t from = 0;
  size_t to = 0;
};

template <typename T>
std::vector<T> moved(std::vector<T> list, const Move& move) {
  list.insert(list.begin() + move.to, T(list[move.from]));
  list.erase(list.begin() + move.from + (move.to <= move.from ? 1 : 0));
  return list;
}

// A product of an image and constant filters, one for each value of a loop that is not the last.
struct Convolution {
  Product product;
  Expr image;
  Expr filter;
  size_t channel_in = 0;   // An axis of the image.
  size_t channel_out = 0;  // And one of the result.
};

std::optional<Convolution> as_convolution(const Flow& flow, const ir::Statement& statement, const Product& product) {
  if (statement.kind != ir::Statement::Kind::Define || product.factors.size() != 2) return std::nullopt;
  const bool is_first = flow.is_constant(product.factors[1]);
  Convolution found{product, product.factors[is_first ? 0 : 1], product.factors[is_first ? 1 : 0]};
  const std::vector<ir::Loop> channel = loops_used(found.filter, statement.loops);
  if (found.image->op != Op::Read || found.filter->op != Op::Read || !flow.is_constant(found.filter) ||
      channel.size() != 1 || channel[0].index == statement.loops.back().index) {
    return std::nullopt;
  }
  found.channel_out = loop_of(statement.loops, ir::index(channel[0].index)) - statement.loops.data();
  const auto is_channel = [&](const Expr& at) {
    const std::vector<ir::Loop> used = loops_used(at, statement.loops);
    return !at->free_indices.empty() && (used.empty() || (used.size() == 1 && used[0].index == channel[0].index));
  };
  found.channel_in = std::ranges::find_if(found.image->operands, is_channel) - found.image->operands.begin();
  return found.channel_in < found.image->operands.size() ? std::optional(found) : std::nullopt;
}

// Whether the term has no factor but the image and the filter, and so is 0 where they are.
bool only_multiplies(const Expr& term, const Convolution& convolution) {
  const auto holds = [&](const Expr& operand) { return only_multiplies(operand, convolution); };
  if (term->op == Op::Mul || term->op == Op::Cast || term->op == Op::Tf32)
    return std::ranges::all_of(term->operands, holds);
  if (term->op == Op::Where) return planning::is_number(term->operands[2], 0) && holds(term->operands[1]);
  return ir::equal(term, convolution.image) || ir::equal(term, convolution.filter);
}

class Layouts {
 public:
  explicit Layouts(Draft& draft) : draft_(draft), flow_(draft) {}

  void run() {
    ir::Statements statements = std::exchange(draft_.statements, {});
    std::vector<std::optional<Convolution>> convolutions;
    for (size_t i = 0; i < statements.size(); ++i) {
      const std::optional<Product>& product = flow_.products[i];
      const auto& convolution =
          convolutions.emplace_back(product ? as_convolution(flow_, statements[i], *product) : std::nullopt);
      if (convolution) {
        put_last(convolution->image->id, convolution->channel_in);
        put_last(statements[i].target, convolution->channel_out);
      } else if (product) {
        with_channels_last_.insert(statements[i].target);
      } else {
        follow_channels(statements[i]);
      }
      for_each_node(statements[i], [&](const Expr& expr) { bring_together(expr); });
      follow_result(statements[i]);
    }
    for (size_t i = 0; i < statements.size(); ++i) {
      ir::Statement& statement = statements[i];
      if (convolutions[i]) turn_filter(statement, *convolutions[i]);
      if (const auto move = moves_.find(statement.target); move != moves_.end()) {
        const ir::Tensor tensor = draft_.tensor(statement.target);
        statement.value =
            draft_.add_let(tensor.name, tensor.type, moved(statement.loops, move->second), statement.value);
      }
      draft_.statements.push_back(statement);
    }
  }

 private:
  // The first wish holds.
  void wish(int tensor, const Move& move) {
    if (flow_.is_value(tensor) && !draft_.pinned.contains(tensor)) moves_.emplace(tensor, move);
  }

  void put_last(int tensor, size_t axis) {
    const size_t rank = draft_.tensor(tensor).shape.size();
    if (axis + 1 < rank) wish(tensor, {axis, rank});
    if (axis + 1 == rank) with_channels_last_.insert(tensor);
  }

  // Activations, residuals and pooling keep the layout of what they read.
  void follow_channels(const ir::Statement& statement) {
    for_each_node(statement, [&](const Expr& read) {
      const std::optional<size_t> axis = read->op == Op::Read ? channel_axis(statement, read) : std::nullopt;
      const std::vector<ir::Loop> used =
          axis ? loops_used(read->operands[*axis], statement.loops) : std::vector<ir::Loop>();
      if (used.size() == 1)
        put_last(statement.target, loop_of(statement.loops, ir::index(used[0].index)) - statement.loops.data());
    });
  }

  std::optional<size_t> channel_axis(const ir::Statement& reader, const Expr& read) const {
    const size_t rank = read->operands.size();
    if (const auto move = moves_.find(read->id); move != moves_.end())
      return move->second.to == rank ? std::optional(move->second.from) : std::nullopt;
    const bool is_last =
        with_channels_last_.contains(read->id) && rank > 2 && is_elementwise(draft_, read, reader.loops);
    return is_last ? std::optional(rank - 1) : std::nullopt;
  }

  // `t[r / 64, i, r % 64]` is then a matrix, as the projection after attention wants it.
  void bring_together(const Expr& read) {
    if (read->op != Op::Read) return;
    const std::vector<Expr>& at = read->operands;
    for (size_t inner = at.size(); inner-- > 0;) {
      for (size_t outer = 0; outer < at.size(); ++outer) {
        if (outer + 1 != inner && joined_index(at[outer], at[inner], draft_.tensor(read->id).shape[inner]))
          wish(read->id, {outer, inner});
      }
    }
  }

  // A value that is also a result can then be stored once.
  void follow_result(const ir::Statement& copy) {
    const Expr& read = copy.value;
    if (read->op != Op::Read || draft_.tensor(copy.target).role != ir::Role::Output ||
        std::ranges::equal(read->operands, copy.indices, ir::equal)) {
      return;
    }
    for (size_t from = 1; from + 1 < read->operands.size(); ++from) {  // Whatever writes it walks the last axis.
      for (size_t to = 0; to < from; ++to) {
        if (std::ranges::equal(moved(read->operands, {from, to}), copy.indices, ir::equal)) wish(read->id, {from, to});
      }
    }
  }

  // The filter's channels go last as the image's do, and so does their sum.
  void turn_filter(ir::Statement& statement, const Convolution& convolution) {
    const Product& product = convolution.product;
    const Expr& image = convolution.image;
    const Expr& filter = convolution.filter;
    const size_t channel_in = convolution.channel_in;
    const auto move = moves_.find(image->id);
    const bool is_last = move != moves_.end()
                             ? move->second.from == channel_in && move->second.to == image->operands.size()
                             : channel_in + 1 == image->operands.size();
    // A GPU copies any other image to channels last itself.
    const bool is_copied = !is_last && !draft_.program.target.is_host();
    const auto is_fixed = [](const ir::Loop& loop) { return planning::constant_of(loop.extent).has_value(); };
    const auto is_window = [&](const ir::Loop& loop) { return !uses_index(image->operands[channel_in], loop.index); };
    std::vector<ir::Loop> depth;
    std::ranges::copy_if(product.depth, std::back_inserter(depth), is_window);
    const bool is_depthwise = depth.size() == product.depth.size();
    std::ranges::remove_copy_if(product.depth, std::back_inserter(depth), is_window);
    const std::vector<ir::Loop> out = {statement.loops[convolution.channel_out]};
    std::vector<ir::Loop> loops = is_depthwise ? planning::joined(depth, out) : planning::joined(out, depth);
    if (!(is_last || is_copied) || !std::ranges::all_of(loops, is_fixed) || !is_elementwise(draft_, filter, loops) ||
        draft_.bytes(filter->id) > kMaxCopiedWeightBytes ||
        std::ranges::equal(filter->operands, indices_of(loops), ir::equal)) {
      return;
    }
    // That copy pads few channels with zeros, which is also what both tensors give out of range.
    const Expr channels = draft_.tensor(image->id).shape[channel_in];
    Expr sum = product.sum;
    while (sum->op == Op::Sum) sum = Expr(sum->term());
    if (is_copied && only_multiplies(sum, convolution) && is_index(image->operands[channel_in], depth.back().index) &&
        ir::equal(channels, depth.back().extent) && channels->integer < kLeastChannels) {
      loops.back().extent = depth.back().extent = ir::integer(kLeastChannels);
    }
    const ir::Tensor tensor = draft_.tensor(filter->id);
    const Expr turned =
        draft_.add_let(tensor.name, tensor.type, loops, ir::on_line(filter, ir::line_of(statement.value)));
    draft_.pinned.insert(turned->id);
    sum = ir::rewrite(sum, [&](const Expr& expr) { return ir::equal(expr, convolution.filter) ? turned : expr; });
    for (auto loop = depth.rbegin(); loop != depth.rend(); ++loop)
      sum = ir::reduce(Op::Sum, loop->index, loop->extent, sum);
    statement.value = ir::replace_outermost(
        statement.value, [&](const Expr& expr) { return expr == convolution.product.sum ? sum : nullptr; });
  }

  Draft& draft_;
  Flow flow_;
  std::map<int, Move> moves_;         // By tensor.
  std::set<int> with_channels_last_;  // As they are written.
};

}  // namespace

void choose_layouts(Draft& draft) { Layouts(draft).run(); }

}  // namespace tilewright::model
