#include "compiler/tensorize/unpacking.h"

#include "compiler/lowering/arithmetic.h"
#include "compiler/lowering/bits.h"
#include "compiler/tensorize/conversion.h"

namespace tilewright::tensorize {
namespace {

using Halide::cast;
using ByThread = std::array<int, 4>;
using Codes = std::array<Code, 2>;

constexpr int kWordBits = 32;
constexpr int kVectorBits = 8 * kVectorBytes;
// A swizzle repeats after so many lines.
constexpr int kSwizzledLines = 8;

bool is_variable(const Expr& expr, const char* name) { return hi::equal(expr, variable(name)); }
bool is_uniform(const ByThread& values) { return std::ranges::count(values, values[0]) == 4; }

template <typename Function>
ByThread each(ByThread values, const Function& function) {
  for (int& value : values) value = function(value);
  return values;
}

struct Place {
  Expr line;
  Expr bit;
};

// Of the value at a line and a column of the tile's Func.
Place place_of(const SharedTile& tile, const Expr& line, const Expr& column) {
  const Packing& packing = tile.packing;
  const int width = bits_of(tile.type);
  const Expr& packed = packing.is_along_line ? column : line;
  const Expr cell = quotient(packed, packing.period()) * packing.elements;
  const Expr bit = looked_up(packing.places, remainder(packed, packing.period()));
  if (packing.is_along_line) return {line, cell * width + bit};
  return {cell + quotient(bit, width), column * width + remainder(bit, width)};
}

// From the low bits of `word`.
Expr decoded(const SharedTile& tile, const Expr& word) {
  const Target gpu{80};
  const Packing& packing = tile.packing;
  if (packing.coding == Packing::Whole)
    return Halide::reinterpret(stored_type(tile.type, gpu), cast(Halide::UInt(bits_of(tile.type)), word));
  const Expr code = cast<int>(word & ((1 << packing.bits) - 1));
  const int top = 1 << (packing.bits - 1);
  switch (packing.coding) {
    case Packing::Signed: return (code ^ top) - top;
    case Packing::E2M1: return from_narrow_float(ElementType::F4E2M1, code, gpu);
    case Packing::E4M3: return from_narrow_float(ElementType::F8E4M3, code, gpu);
    case Packing::E5M2: return from_narrow_float(ElementType::F8E5M2, code, gpu);
    case Packing::Exponent: return Halide::reinterpret<float>(code << 23);
    case Packing::Table: return hi::substitute(kCode, code, tile.table);
    default: return code;
  }
}

class Unpacker {
 public:
  Unpacker(Sequence& sequence, const TileProgram& program, const Fragments& fragments, const Mma::Operand& operand,
           NamedValues& loaded)
      : sequence_(sequence),
        program_(program),
        fragments_(fragments),
        operand_(operand),
        tile_(program.shared(operand.tile)),
        loaded_(loaded),
        thread_(remainder(lane_number(), 4)) {}

  // All loads come before any conversion, so that their latencies overlap.
  std::vector<std::vector<Expr>> rows(int first, int count) {
    const Expr scale = exponent_scale_of(program_, operand_);
    // Data may choose another scale for each code of a pair.
    if (scale.defined() && tile_calls(scale.as<hi::Call>()->args).empty()) return fp4_rows(scale, first, count);
    const bool has_table = tile_.packing.coding == Packing::Table;
    const Expr table = has_table ? once("table", decoded(tile_, cast<uint32_t>(lane_number()))) : Expr();
    std::vector<std::vector<CodePair>> pairs(program_.fragments());
    for (int fragment = 0; fragment < program_.fragments(); ++fragment) {
      for (const Spot& spot : spots_of(fragment, first, count)) {
        const auto side = [this, spot](const Expr& call, int which) { return side_at(call, spot, which); };
        pairs[fragment].push_back({codes_at(spot), side, table});
        with_tile_calls(operand_.value,
                        [&](const Expr& call) { return tile_called(call) == tile_.name ? call : side(call, 0); });
      }
    }
    std::vector<std::vector<Expr>> registers;
    for (const std::vector<CodePair>& own : pairs) {
      registers.emplace_back();
      for (const CodePair& pair : own)
        registers.back().push_back(sequence_.let("operand", convert_pair(program_, operand_, pair)));
    }
    return registers;
  }

 private:
  // One register of the operand: a row, at eight values of k from `k` on.
  struct Spot {
    int fragment;
    int lower;
    int k;
  };

  // In the order of the operand registers: upper and lower row at k, then both at k + 8.
  static std::vector<Spot> spots_of(int fragment, int first, int count) {
    std::vector<Spot> spots(count / 4);
    for (int i = 0; i < count / 4; ++i) spots[i] = {fragment, i % 2, first + i / 2 * 8};
    return spots;
  }

  // A warp takes the short way if all its scales are small, as those of trained weights are.
  std::vector<std::vector<Expr>> fp4_rows(const Expr& scale, int first, int count) {
    std::vector<Expr> quick;
    std::vector<Expr> general;
    std::vector<Expr> words;
    for (int fragment = 0; fragment < program_.fragments(); ++fragment) {
      for (const Spot& spot : spots_of(fragment, first, count)) {
        const ExponentCode exponent = exponent_at(scale, spot);
        const CodePair pair{codes_at(spot)};
        quick.push_back(convert_fp4_pair(program_, operand_, pair, exponent, true));
        general.push_back(convert_fp4_pair(program_, operand_, pair, exponent, false));
        if (std::ranges::none_of(words, [&](const Expr& word) { return word.same_as(exponent.word); }))
          words.push_back(exponent.word);
      }
    }
    const Expr all_bits = std::accumulate(words.begin() + 1, words.end(), words[0], std::bit_or());
    const Expr are_small = once("are_small", isa::in_all_lanes(are_small_exponents(all_bits)));
    const Expr all = sequence_.let(
        "operands", hi::Call::make(Halide::UInt(kWordBits, std::ssize(quick)), hi::Call::if_then_else,
                                   {are_small, hi::Shuffle::make_concat(quick), hi::Shuffle::make_concat(general)},
                                   hi::Call::PureIntrinsic));
    std::vector<std::vector<Expr>> registers(program_.fragments());
    for (int i = 0; i < std::ssize(quick); ++i) registers[i / (count / 4)].push_back(lane_of(all, i));
    return registers;
  }

  // Bytes along k come as many at a time as the tile's start is sure to allow.
  ExponentCode exponent_at(const Expr& call, const Spot& spot) {
    const SharedTile& tile = program_.shared(*tile_called(call));
    const auto [line, column] = position_of(call, spot, 0);
    const auto along = hi::as_const_int(column);
    int bytes = along && bits_of(tile.type) == 8 && tile.packing.period() == 1 ? kWordBits / 8 : 1;
    while (bytes > 1 && !hi::can_prove(tile.origin.back() % bytes == 0)) bytes /= 2;
    const int byte = static_cast<int>(along.value_or(0) % bytes);
    const Place place = place_of(tile, line, along ? Expr(static_cast<int>(*along) - byte) : column);
    return {once("exponents", load_at(tile, 8 * bytes, place, place)), byte};
  }

  Expr once(const std::string& hint, const Expr& value) {
    Expr& name = loaded_[value];
    return name.defined() ? name : name = sequence_.let(hint, value);
  }

  Expr row(int fragment, int lower) { return once("row", fragments_.row(fragment, lower)); }
  Expr depth(const Spot& spot, int which) const { return thread_ * 2 + (spot.k + which); }

  // As words. The address of what lies `further` bytes on needs no arithmetic.
  Expr load_bits(const SharedTile& tile, int bits, const Expr& line, const Expr& byte, int further = 0) {
    const Type unit = Halide::UInt(std::min(bits, kWordBits));
    const int lanes = bits / unit.bits();
    const Expr start = once("at", quotient(tile.byte(slot_of(tile), line, byte), bits / 8));
    const Expr index = run_of((start + further / (bits / 8)) * lanes, lanes);
    return once("bits", cast(Halide::UInt(kWordBits, lanes), load(unit, kRings, index, lanes)));
  }

  // The bits from `place` on, from the unit that also holds `anchor`.
  Expr load_at(const SharedTile& tile, int unit, const Place& anchor, const Place& place) {
    const Expr byte = quotient(anchor.bit, unit) * (unit / 8) + tile.skipped_bytes();
    return load_bits(tile, unit, anchor.line, byte) >> cast<uint32_t>(remainder(place.bit, unit));
  }

  // The line and the column of a call to another tile.
  std::array<Expr, 2> position_of(const Expr& call, const Spot& spot, int which) {
    const std::vector<Expr>& positions = call.as<hi::Call>()->args;
    std::array<Expr, 2> at;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      const Expr& position = positions[axis];
      const auto inner = [&](const Expr& other) { return side_at(other, spot, which); };
      at[axis] = is_variable(position, kRow) ? row(spot.fragment, spot.lower)
                 : is_variable(position, kDepth)
                     ? depth(spot, which)
                     : hi::simplify(hi::substitute(kDepth, spot.k, with_tile_calls(position, inner)));
    }
    return at;
  }

  Expr side_at(const Expr& call, const Spot& spot, int which) {
    const SharedTile& tile = program_.shared(*tile_called(call));
    const std::vector<Expr>& positions = call.as<hi::Call>()->args;
    const std::array<Expr, 2> at = position_of(call, spot, which);
    const Packing& packing = tile.packing;
    const int width = bits_of(tile.type);
    const Place place = place_of(tile, at[0], at[1]);
    // One load serves a thread's two rows, where they are neighbours in a word.
    const int both = packing.period() == 1 ? 2 * width : packing.elements * width;
    const bool serves_both = is_variable(positions[1], kRow) && fragments_.rows_are_paired() && packing.is_along_line &&
                             kWordBits % both == 0 && both >= 8;
    const Expr word = serves_both ? load_at(tile, both, place_of(tile, at[0], row(spot.fragment, 0)), place)
                                  : load_at(tile, packing.coding == Packing::Whole ? width : 8, place, place);
    return once("side", cast(call.type(), decoded(tile, word)));
  }

  Codes codes_at(const Spot& spot) {
    const Packing& packing = tile_.packing;
    if (!operand_.is_depth_major && packing.pitch(tile_.type) > 0) return by_transposing(spot);
    if (packing.period() == 1 || packing.is_along_line == operand_.is_depth_major)
      return operand_.is_depth_major ? along_lines(spot) : across_lines(spot);
    Codes codes;
    for (int which = 0; which < 2; ++which) {
      const Expr own = row(spot.fragment, spot.lower);
      const Place place =
          operand_.is_depth_major ? place_of(tile_, own, depth(spot, which)) : place_of(tile_, depth(spot, which), own);
      codes[which].word = once("codes", load_at(tile_, 8, place, place));
    }
    return codes;
  }

  // A transposed matrix gives a thread 16 bits of rows, at both its values of k.
  Codes by_transposing(const Spot& spot) {
    const int pitch = tile_.packing.pitch(tile_.type);
    const int sharers = 8 / pitch;
    const bool has_all = program_.fragments() % sharers == 0;
    const int own = has_all ? spot.fragment % sharers : 0;
    const Expr position = fragments_.position(spot.fragment - own);
    const Expr at = once("at", tile_.byte(slot_of(tile_), lane_number(), quotient(position, sharers) * kVectorBytes));
    const Expr matrices =
        once("matrices", isa::load_matrices(shared_address(at + spot.k / 32 * 32 * tile_.line_bytes()), true));
    Expr word = lane_of(matrices, spot.k % 32 / 8);
    if (!has_all) word = once("codes", word >> cast<uint32_t>(remainder(position, sharers) * (2 * pitch)));
    const int bit = (2 * own + spot.lower) * pitch + std::ranges::min(tile_.packing.places);
    return {Code{word, {bit, bit, bit, bit}}, Code{word, {bit + 16, bit + 16, bit + 16, bit + 16}}};
  }

  // Counted through the elements along k.
  ByThread bits_along_depth(const Spot& spot, int which) const {
    const Packing& packing = tile_.packing;
    return each({0, 2, 4, 6}, [&](int member) {
      const int k = spot.k + member + which;
      return k / packing.period() * packing.elements * bits_of(tile_.type) + packing.places[k % packing.period()];
    });
  }

  Code code_in(const Expr& word, const ByThread& bits) {
    if (is_uniform(each(bits, [](int bit) { return bit % 8; }))) return {word, bits};
    return {once("codes", word >> cast<uint32_t>(looked_up(bits, thread_)))};
  }

  // Where a row's threads need the same word, they all load the vector around it: shared memory takes longer over
  // more instructions, and not over more readers.
  Codes along_lines(const Spot& spot) {
    const std::array bits = {bits_along_depth(spot, 0), bits_along_depth(spot, 1)};
    const auto units = [&](int which, int size) { return each(bits[which], [&](int bit) { return bit / size; }); };
    const int further = (16 * spot.fragment + 8 * spot.lower) * tile_.line_bytes();
    Codes codes;
    for (int which = 0; which < 2; ++which) {
      const bool is_common = is_uniform(units(which, kWordBits));
      const int size = is_common ? kWordBits : units(0, 16) == units(1, 16) ? 16 : 8;
      const int first = std::ranges::min(bits[which]);
      const int vector = first / kVectorBits * kVectorBytes;
      const bool is_in_vector = is_uniform(units(which, kVectorBits));
      Expr word;
      if (is_common) {
        word = lane_of(load_bits(tile_, kVectorBits, row(0, 0), vector, further), first % kVectorBits / kWordBits);
      } else {
        // What all threads add within a vector is constant too.
        const int common = is_in_vector ? first % kVectorBits / size * (size / 8) : 0;
        const ByThread bytes = each(units(which, size), [&](int unit) { return unit * (size / 8) - common; });
        word = load_bits(tile_, size, row(0, 0), looked_up(bytes, thread_), further + common);
      }
      codes[which] = code_in(word, each(bits[which], [&](int bit) { return bit % size; }));
    }
    return codes;
  }

  // One load has the words of several neighbouring rows.
  Codes across_lines(const Spot& spot) {
    const int width = bits_of(tile_.type);
    const int rows = rows_in_load(tile_, program_.fragments());
    const int own = spot.fragment % (rows / 2) * 2 + spot.lower;
    const Expr byte = quotient(row(spot.fragment - own / 2, 0) * width, 8);
    Codes codes;
    for (int which = 0; which < 2; ++which) {
      const ByThread bits = bits_along_depth(spot, which);
      const int skipped = std::ranges::min(bits) / width / kSwizzledLines * kSwizzledLines;
      const Expr line = looked_up(each(bits, [&](int bit) { return bit / width - skipped; }), thread_);
      const Expr words = load_bits(tile_, rows * width, line, byte, skipped * tile_.line_bytes());
      codes[which] = code_in(words.type().is_vector() ? lane_of(words, own) : words,
                             each(bits, [&](int bit) { return (own * width + bit % width) % kWordBits; }));
    }
    return codes;
  }

  Sequence& sequence_;
  const TileProgram& program_;
  const Fragments& fragments_;
  const Mma::Operand& operand_;
  const SharedTile& tile_;
  NamedValues& loaded_;
  Expr thread_;  // Among those of a row.
};

}  // namespace

int rows_in_load(const SharedTile& tile, int fragments) {
  if (is_half(tile.type)) return 1;
  if (const int pitch = tile.packing.pitch(tile.type); pitch > 0) return 16 / pitch;
  return bits_of(tile.type) == kWordBits && fragments % 2 == 0 ? 4 : 2;
}

std::vector<int> row_order(const SharedTile& tile) {
  std::vector<int> order(tile.packing.pitch(tile.type) > 0 ? tile.packing.period() : 1);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int row) { return tile.packing.places[row]; });
  return order;
}

std::vector<std::vector<Expr>> unpack_rows(Sequence& sequence, const TileProgram& program, const Fragments& fragments,
                                           const Mma::Operand& operand, int first, int count, NamedValues& loaded) {
  return Unpacker(sequence, program, fragments, operand, loaded).rows(first, count);
}

}  // namespace tilewright::tensorize
