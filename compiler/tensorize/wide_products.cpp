#include "compiler/tensorize/wide_products.h"

#include "compiler/lowering/bits.h"

namespace tilewright::tensorize {
namespace {

// FMAs run in a loop of steps this deep, whose code stays in the instruction cache.
constexpr int kFmaStep = 8;
constexpr int kFloatsInVector = kVectorBytes / 4;

// Loads elements at constant distances from a place that depends on the thread. The swizzle is linear in the bits of
// a line and a byte, so a distance that shares no bit with the place costs at most one exclusive or.
class TileReader {
 public:
  TileReader(Sequence& sequence, const SharedTile& tile, bool is_depth_major, const Expr& across, const Expr& depth)
      : sequence_(sequence), tile_(tile), is_depth_major_(is_depth_major), unit_(unit_bytes(tile.type)) {
    const Expr byte =
        tile.byte(slot_of(tile), is_depth_major ? across : depth, (is_depth_major ? depth : across) * unit_);
    flipped_[0] = sequence.let("place", shared_address(byte));
  }

  // The element at this distance, in a load of `width` neighbours.
  Expr element(int across, int depth, int width) {
    const int line = is_depth_major_ ? across : depth;
    const int along = is_depth_major_ ? depth : across;
    Expr& vector = loaded_[{line, along / width, width}];
    if (!vector.defined()) vector = load_vector(line, along / width * width * unit_, width);
    return width == 1 ? vector : lane_of(vector, along % width);
  }

 private:
  Expr load_vector(int line, int byte, int width) {
    const int line_bytes = tile_.line_bytes();
    const int in_vector = byte % kVectorBytes;
    const int flips =
        (byte % line_bytes - in_vector) ^ (line * line_bytes / kWidestSwizzle * kVectorBytes % line_bytes);
    Expr& place = flipped_[flips];
    if (!place.defined()) place = sequence_.let("flipped", flipped_[0] ^ flips);
    const int offset = line * line_bytes + byte / line_bytes * tile_.box_bytes() + in_vector;
    return sequence_.let("loaded", isa::load_shared(Halide::Float(8 * unit_, width), place, offset));
  }

  Sequence& sequence_;
  const SharedTile& tile_;
  bool is_depth_major_;
  int unit_;
  std::map<int, Expr> flipped_;
  std::map<std::array<int, 3>, Expr> loaded_;
};

// One step of a thread's FMAs. An FMA issues at the full rate only if it reads one register from each of the two
// banks, and has the third from the instruction before it. So the FMAs come in runs that share a factor, and each run
// starts where the last one ended.
class FmaStep {
 public:
  FmaStep(const TileProgram& program, const WideLayout& layout, const Expr& first)
      : program_(program), layout_(layout), first_(first) {}

  void add(const Mma::Product& product) {
    Operand rows = operand(product.rows, layout_.rows);
    Operand columns = operand(product.columns, layout_.columns);
    const bool both_along_k = rows.is_depth_major && columns.is_depth_major;
    const bool shares_row = both_along_k ? rows.side.count > columns.side.count : !columns.is_depth_major;
    Operand& shared = shares_row ? rows : columns;
    const Operand& other = shares_row ? columns : rows;
    const int runs = shared.side.count;
    const int length = other.side.count;
    // Vectors along k put all the factors of a term in one bank. More loads cost less than that, on the shorter side.
    if (shared.is_depth_major && !both_along_k && runs <= length) shared.width = 1;

    const auto register_of = [&](int run, int place) {
      const int i = run % 2 == 0 ? place : length - 1 - place;
      return shares_row ? layout_.register_of(run, i) : layout_.register_of(i, run);
    };
    std::vector<Expr> sums;
    for (int run = 0; run < runs; ++run)
      sums.push_back(
          vector_of(length, [&](int i) { return load(Halide::Float(32), product.sums, register_of(run, i)); }));
    // Where both lie along k, the longer side's vectors are used up one by one, so that few are held.
    const int together = both_along_k ? kFloatsInVector : 1;
    for (int first = 0; first < kFmaStep; first += together) {
      for (int run = 0; run < runs; ++run) {
        for (int k = first; k < first + together; ++k) {
          const Expr factor = hi::Broadcast::make(shared.at(run, k), length);
          const Expr factors = vector_of(length, [&](int i) { return other.at(run % 2 == 0 ? i : length - 1 - i, k); });
          sums[run] = sequence_.let("sums", hi::Call::make(factor.type(), "llvm.fma.f32", {factor, factors, sums[run]},
                                                           hi::Call::PureExtern));
        }
      }
    }
    for (int run = 0; run < runs; ++run) {
      for (int i = 0; i < length; ++i) sequence_ << store(product.sums, lane_of(sums[run], i), register_of(run, i));
    }
  }

  Stmt done() const { return sequence_.done(); }

 private:
  struct Operand {
    TileReader& reader;
    const WideLayout::Side& side;
    bool is_depth_major;
    int width;  // Of its loads.

    Expr at(int number, int k) const { return reader.element(side.distance(number), k, width); }
  };

  static Expr vector_of(int lanes, const std::function<Expr(int)>& lane) {
    std::vector<Expr> all(lanes);
    for (int i = 0; i < lanes; ++i) all[i] = lane(i);
    return hi::Shuffle::make_concat(all);
  }

  Operand operand(const Mma::Operand& own, const WideLayout::Side& side) {
    const SharedTile& tile = program_.shared(own.tile);
    const auto reader = readers_.try_emplace(own.tile, sequence_, tile, own.is_depth_major, side.first(), first_).first;
    return {reader->second, side, own.is_depth_major, own.is_depth_major ? kFloatsInVector : side.run};
  }

  const TileProgram& program_;
  const WideLayout& layout_;
  Expr first_;
  Sequence sequence_;
  std::map<std::string, TileReader> readers_;
};

// The instructions of mma.sync, in which each member of a group holds its own terms. Which those are is free as long
// as both operands agree. These make every load free of bank conflicts, whichever way its tile lies.
class WarpProducts {
 public:
  WarpProducts(const TileProgram& program, const WideLayout& layout)
      : program_(program), layout_(layout), is_f64_(program.directives.operand_type == ElementType::F64) {}

  // The depth within which the terms are dealt out.
  int period() const { return is_f64_ ? 16 : 8; }

  Stmt multiply(const Mma& mma, int first) {
    const auto instructions =
        is_f64_ ? std::vector<std::vector<int>>{{0}, {1}, {4}, {5}} : std::vector<std::vector<int>>{{0, 1}};
    const Expr own = layout_.columns.own % 2 * (is_f64_ ? 3 : 5) + layout_.columns.own / 2 * (is_f64_ ? 12 : 2);
    for (const std::vector<int>& terms : instructions) {
      held_.clear();
      depths_.clear();
      for (int term : terms) depths_.push_back(first + (own ^ term));
      for (const Mma::Product& product : mma.products) multiply(product);
    }
    return std::exchange(sequence_, {}).done();
  }

 private:
  // For each of the instruction's terms, an element of every eight lines of the warp's.
  const std::vector<Expr>& held(const Mma::Operand& operand, const Expr& start, int count) {
    std::vector<Expr>& values = held_[operand.tile];
    if (!values.empty()) return values;
    for (const Expr& depth : depths_) {
      TileReader reader(sequence_, program_.shared(operand.tile), operand.is_depth_major, start + layout_.rows.own,
                        depth);
      for (int eight = 0; eight < count; ++eight) {
        const Expr value = reader.element(8 * eight, 0, 1);
        // The tensor cores would cut the low bits off.
        values.push_back(is_f64_ ? value
                                 : sequence_.let("rounded", Halide::reinterpret<uint32_t>(round_to_tf32(value))));
      }
    }
    return values;
  }

  void multiply(const Mma::Product& product) {
    const int eights = layout_.columns.count / 2;
    const std::vector<Expr>& rows = held(product.rows, layout_.rows.start, layout_.rows.count);
    const std::vector<Expr>& columns = held(product.columns, layout_.columns.start, eights);
    isa::Shape shape = shape_of(program_, product, 8);
    if (is_f64_ && !program_.is_hopper) shape.rows = 8;
    const int height = shape.rows / 8;
    for (int eight = 0; eight < eights; ++eight) {
      for (int row = 0; row < layout_.rows.count; row += height) {
        std::vector<Expr> left;
        std::vector<Expr> right;
        for (size_t term = 0; term < depths_.size(); ++term) {
          for (int lower = 0; lower < height; ++lower) left.push_back(rows[term * layout_.rows.count + row + lower]);
          right.push_back(columns[term * eights + eight]);
        }
        const Expr index = run_of(layout_.register_of(row, 2 * eight), 2 * height);
        const Expr sums = isa::mma(shape, load(program_.sum_type(), product.sums, index),
                                   hi::Shuffle::make_concat(left), hi::Shuffle::make_concat(right));
        sequence_ << store(product.sums, sums, index);
      }
    }
  }

  const TileProgram& program_;
  const WideLayout& layout_;
  bool is_f64_;
  Sequence sequence_;
  std::vector<Expr> depths_;
  std::map<std::string, std::vector<Expr>> held_;
};

}  // namespace

void untie_sums(TileProgram& program) {
  if (program.engine() != Engine::Fma) return;
  for_each_operation<Loop>(program.body, [](Loop& loop) {
    for (const std::string& sums : uses_of(loop.body.back()).writes)
      loop.after.emplace_back(Map{{sums}, {add_sums(tile_call(sums, Halide::Float(32)), 0.0F)}});
  });
}

Stmt multiply_wide_floats(const TileProgram& program, const Mma& mma) {
  const WideLayout layout(program);
  if (program.engine() == Engine::Fma) {
    FmaStep step(program, layout, mma.first + variable("step") * kFmaStep);
    for (const Mma::Product& product : mma.products) step.add(product);
    return repeat("step", mma.depth / kFmaStep, step.done());
  }
  WarpProducts products(program, layout);
  Sequence sequence;
  for (int first = mma.first; first < mma.first + mma.depth; first += products.period())
    sequence << products.multiply(mma, first);
  return sequence.done();
}

Expr turned_row(const Expr& position) {
  const Expr group = quotient(lane_number(), 4);
  return quotient(position, 2) * 32 + remainder(quotient(group, 2), 2) * 16 + remainder(position, 2) * 8 +
         quotient(group, 4) * 4 + remainder(group, 2) * 2;
}

std::vector<Expr> load_turned_rows(Sequence& sequence, const SharedTile& tile, const Expr& position, int k) {
  TileReader reader(sequence, tile, false, turned_row(position), remainder(lane_number(), 4));
  std::vector<Expr> registers;
  for (int i = 0; i < 4; ++i)
    registers.push_back(Halide::reinterpret<uint32_t>(reader.element(i % 2, k + i / 2 * 4, 2)));
  return registers;
}

}  // namespace tilewright::tensorize
