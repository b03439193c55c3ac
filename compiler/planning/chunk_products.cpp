#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Of a product that is worth cutting.
constexpr double kManyElements = 0x1p26;
// For each 16-bit operand that is made of it. The chunks then take an eighth of the room of the whole in `f32`.
constexpr int64_t kChunks = 4;
// No tile is longer, so none straddles two chunks.
constexpr int64_t kChunkMultiple = 256;

// A definition whose one product has an operand that is computed from the let.
struct Reader {
  size_t position;
  Expr sum;
  Contraction product;
  int side;
  std::vector<Expr> at;  // Where it reads the let.
  Expr operand;          // In terms of the let's own loops.
};

std::optional<Reader> as_reader(const Program& program, const ir::Statement& let, const ir::Statement& statement,
                                size_t position) {
  const auto is_sum = [](const Expr& expr) { return ir::is_reduction(expr->op); };
  const std::vector<Expr> uses =
      ir::outermost(statement.value, [&](const Expr& expr) { return is_sum(expr) || is_read_of(expr, let.target); });
  const std::vector<Expr> reads = reads_of(statement, let.target);
  if (statement.kind != ir::Statement::Kind::Define || uses.size() != 1 || reads.size() != 1) return std::nullopt;
  const auto product = match_contraction(program, uses[0], statement.loops);
  if (!product || !is_half(product->type) || ir::reads_tensor(product->factor, let.target)) return std::nullopt;
  Reader reader{position, uses[0], *product, ir::reads_tensor(product->operands[0], let.target) ? 0 : 1,
                reads[0]->operands};

  const std::vector<ir::Loop> loops = joined(statement.loops, {product->depth});
  std::map<int, Expr> renamed;
  for (size_t axis = 0; axis < reader.at.size(); ++axis) {
    const auto loop =
        std::ranges::find_if(loops, [&](const ir::Loop& own) { return is_index(reader.at[axis], own.index); });
    if (loop == loops.end() || !same_value(loop->extent, let.loops[axis].extent) ||
        !renamed.emplace(loop->index, ir::index(let.loops[axis].index)).second) {
      return std::nullopt;
    }
  }
  const auto is_over_let = [&](const Expr& expr) {
    return !has_reduction(expr) &&
           std::ranges::all_of(expr->free_indices, [&](int index) { return renamed.contains(index); });
  };
  Expr operand = product->operands[reader.side];
  // A mask of the result may as well mask the operand, which another reader may need to do in any case.
  const Expr& value = statement.value;
  if (value->op == Op::Where && is_number(value->operands[2], 0) && is_over_let(value->operands[0]))
    operand = choose(value->operands[0], operand, value->operands[2]);
  if (!is_over_let(operand) || ir::reads_tensor(product->operands[1 - reader.side], let.target)) return std::nullopt;
  reader.operand = ir::cast(product->type, ir::substitute(operand, renamed));
  return reader;
}

// All that read the let at `first`, if they can run together in the place of the last.
std::vector<Reader> readers_of(const Program& program, const ir::Statements& statements, size_t first) {
  const ir::Statement& let = statements[first];
  std::vector<Reader> readers;
  std::set<int> sources = program.owners_read(let);
  std::set<int> targets;
  bool is_crossed = false;
  for (size_t i = first + 1; i < statements.size(); ++i) {
    const std::set<int> read = program.owners_read(statements[i]);
    const int target = program.owner(statements[i].target);
    is_crossed = is_crossed || sources.contains(target) || targets.contains(target) ||
                 std::ranges::any_of(read, [&](int tensor) { return targets.contains(tensor); });
    if (target == let.target) return {};
    if (!read.contains(let.target)) continue;
    const auto reader = as_reader(program, let, statements[i], i);
    if (!reader || is_crossed || read.contains(target)) return {};
    readers.push_back(*reader);
    sources.insert(read.begin(), read.end());
    targets.insert(target);
  }
  return readers;
}

class Chunker {
 public:
  Chunker(Program& program, const ir::Statements& statements, size_t let, std::vector<Reader> readers, size_t axis)
      : program_(program),
        statements_(statements),
        let_(statements[let]),
        readers_(std::move(readers)),
        axis_(axis),
        partials_(readers_.size()) {
    for (const Reader& reader : readers_) add_distinct(operands_, reader.operand);
  }

  ir::Statements chunks() {
    const int64_t whole = *constant_of(let_.loops[axis_].extent);
    const int64_t length = ceil_div(whole, kChunks * std::ssize(operands_) * kChunkMultiple) * kChunkMultiple;
    for (int64_t first = 0; first < whole; first += length) {
      define_operands(first, std::min(length, whole - first));
      for (size_t i = 0; i < readers_.size(); ++i) define_reader(i, first, first + length >= whole);
    }
    return out_;
  }

 private:
  // Chunks of one length share their tensors, which also keeps them in order.
  void define_operands(int64_t first, int64_t length) {
    std::vector<ir::Loop> loops = let_.loops;
    loops[axis_].extent = ir::integer(length);
    const bool is_new = !length_ || !is_number(length_, static_cast<double>(length));
    length_ = loops[axis_].extent;
    for (const Expr& operand : operands_) {
      if (is_new)
        chunks_[operand] =
            program_.add_temporary(program_.tensor(let_.target).name, operand->cast_type, extents_of(loops));
      const Expr value = ir::replace_outermost(
          operand, [&](const Expr& e) { return is_read_of(e, let_.target) ? let_.value : nullptr; });
      out_.push_back(program_.define(chunks_[operand], loops, shifted(value, loops[axis_].index, first)));
    }
  }

  static Expr shifted(const Expr& expr, int index, int64_t first) {
    return ir::substitute(expr, {{index, ir::index(index) + first}});
  }

  void define_reader(size_t number, int64_t first, bool is_last) {
    const Reader& reader = readers_[number];
    ir::Statement statement = statements_[reader.position];
    const int index = reader.at[axis_]->id;
    const bool is_summed = index == reader.product.depth.index;
    std::array<Expr, 2> operands = reader.product.operands;
    operands[1 - reader.side] = shifted(operands[1 - reader.side], index, first);
    operands[reader.side] = program_.read(chunks_.at(reader.operand), reader.at);
    Expr sum = ir::reduce(Op::Sum, reader.product.depth.index, is_summed ? length_ : reader.product.depth.extent,
                          operands[0] * operands[1]);
    if (is_summed && first > 0) sum = program_.read(partials_[number], statement.indices) + sum;
    if (is_summed && !is_last) {
      partials_[number] = program_.add_temporary("partial", sum->type, extents_of(statement.loops));
      return out_.push_back(program_.define(partials_[number], statement.loops, sum));
    }
    transform(statement, [&](const Expr& root) {
      return ir::replace_outermost(root, [&](const Expr& expr) -> Expr {
        if (ir::equal(expr, reader.sum)) return sum * shifted(reader.product.factor, index, first);
        return is_index(expr, index) ? expr + first : nullptr;
      });
    });
    if (!is_summed) std::ranges::find(statement.loops, index, &ir::Loop::index)->extent = length_;
    out_.push_back(statement);
  }

  Program& program_;
  const ir::Statements& statements_;
  const ir::Statement& let_;
  std::vector<Reader> readers_;
  size_t axis_;
  std::vector<int> partials_;  // Of each reader that sums along the axis.
  std::vector<Expr> operands_;
  ir::ExprMap<int> chunks_;
  Expr length_;
  ir::Statements out_;
};

}  // namespace

bool chunk_products(Program& program, ir::Statements& statements, const Totals& totals) {
  Bounds bounds(program);
  bool has_chunks = false;
  for (size_t i = statements.size(); i-- > 0;) {
    const ir::Statement& let = statements[i];
    if (let.kind != ir::Statement::Kind::Define || program.tensor(let.target).role != ir::Role::Let ||
        totals.contains(let.target) || bounds.most(extents_of(let.loops)) < kManyElements ||
        !has_reduction(let.value)) {
      continue;
    }
    const auto fixed_length = [](const ir::Loop& loop) { return constant_of(loop.extent).value_or(0); };
    const auto longest = std::ranges::max_element(let.loops, {}, fixed_length);
    const std::vector<Reader> readers = readers_of(program, statements, i);
    // A definition of a slice cannot be cut again.
    const auto fills_slice = [&](const Reader& reader) {
      const ir::Statement& own = statements[reader.position];
      return !same_values(extents_of(own.loops), program.tensor(own.target).shape);
    };
    if (readers.empty() || std::ranges::any_of(readers, fills_slice) ||
        fixed_length(*longest) < kChunks * kChunkMultiple)
      continue;
    const ir::Statements chunks = Chunker(program, statements, i, readers, longest - let.loops.begin()).chunks();
    statements.insert(statements.begin() + readers.back().position + 1, chunks.begin(), chunks.end());
    for (auto reader = readers.rbegin(); reader != readers.rend(); ++reader)
      statements.erase(statements.begin() + reader->position);
    statements.erase(statements.begin() + i);
    has_chunks = true;
  }
  return has_chunks;
}

}  // namespace tilewright::planning
