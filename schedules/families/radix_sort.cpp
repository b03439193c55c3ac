#include "schedules/families/radix_sort.h"

#include <cmath>

#include "compiler/planning/algebra.h"
#include "schedules/families/scan.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr int kChunks = 32;
constexpr int kTile = kRankedChunk * kChunks;
constexpr int kMaxDigits = 512;
constexpr int kRadixThreads = 512;

// An item goes after the smaller digits, and after its equals in earlier tiles and in its own.
class Pass {
 public:
  Pass(Program& program, const Sorted& from, int64_t divisor, int digits)
      : program_(program),
        from_(from),
        divisor_(divisor),
        digits_(digits),
        count_(program.tensor(from.keys).shape[0]),
        tile_(program.add_loop(ceil_div(count_, kTile))),
        ranks_(program.add_temporary("rank", ElementType::I32, {count_})),
        counts_(program.add_temporary("count", ElementType::I32, {tile_.extent * digits})) {}

  Sorted run(Launches& launches) {
    const std::vector<Phase> phases = count_within_tile();
    if (is_host()) {
      for (const Phase& phase : phases) {
        Nest nest{joined({tile_}, phase.spread), {phase}};
        nest.phases[0].spread.clear();
        launches.push_back(launch_of(program_, nest));
      }
    } else {
      launches.push_back(
          TiledNest{{{tile_}, phases}, {.along = 1, .lanes = kRadixThreads, .threads = kRadixThreads, .depth = 4}});
    }
    const int ends = running_sum(program_, counts_, launches);
    const ir::Loop item = program_.add_loop(count_);
    const Expr at = ir::index(item.index);
    const Expr place =
        program_.read(ends, {digit_of(at) * tile_.extent + at / kTile - 1}) + program_.read(ranks_, {at});
    const Sorted to{program_.add_temporary("key", ElementType::I32, {count_}),
                    program_.add_temporary("item", ElementType::I32, {count_})};
    const std::vector<Store> moves = {{to.keys, {place}, program_.read(from_.keys, {at})},
                                      {to.items, {place}, from_.items < 0 ? at : program_.read(from_.items, {at})}};
    launches.push_back(launch_of(program_, {{item}, {{.stores = moves}}}));
    return to;
  }

 private:
  bool is_host() const { return program_.target.is_host(); }
  // Saying that the key is not negative keeps the division to 32 bits.
  Expr digit_of(const Expr& item) const {
    return greatest(program_.read(from_.keys, {item}), ir::integer(0)) / divisor_ % digits_;
  }
  ir::Loop loop(int extent) { return program_.add_loop(ir::integer(extent)); }

  std::vector<Phase> count_within_tile() {
    const TileRanks ranked =
        rank_within_tile(program_, tile_, count_, kChunks, digits_, [&](const Expr& item) { return digit_of(item); });
    const ir::Loop element = loop(kTile);
    const ir::Loop column = loop(digits_);
    const Expr tile = ir::index(tile_.index);
    const Expr own = ir::index(element.index);
    const Expr digit = ir::index(column.index);
    return joined(ranked.phases,
                  {{.spread = {element}, .stores = {{ranks_, {tile * kTile + own}, ranked.rank(own)}}},
                   {.spread = {column}, .stores = {{counts_, {digit * tile_.extent + tile}, ranked.count(digit)}}}});
  }

  Program& program_;
  Sorted from_;
  int64_t divisor_;
  int digits_;
  Expr count_;
  ir::Loop tile_;
  int ranks_;
  int counts_;
};

}  // namespace

TileRanks rank_within_tile(Program& program, const ir::Loop& tile, const Expr& count, int chunks, int digits,
                           const ir::Rewriter& digit_of) {
  // A tile's own tensors are in shared memory, which the host lacks.
  const bool is_host = program.target.is_host();
  const auto add_local = [&](const std::string& name, const std::vector<Expr>& shape) {
    return is_host ? program.add_temporary(name, ElementType::I32, joined({tile.extent}, shape))
                   : program.add_temporary(name, ElementType::I32, shape, Place::Shared);
  };
  const auto local = [is_host, tile](const std::vector<Expr>& at) {
    return is_host ? joined({ir::index(tile.index)}, at) : at;
  };
  const auto read = [local](int tensor, const auto&... at) {
    return ir::read(tensor, ElementType::I32, local({at...}));
  };
  const auto loop = [&](int extent) { return program.add_loop(ir::integer(extent)); };

  const ir::Loop element = loop(chunks * kRankedChunk);
  const int held = add_local("digit", {element.extent});
  const int earlier = add_local("earlier", {element.extent});
  // With an axis of digits, the threads past its end read nothing while the others write.
  const int table = add_local("table", {ir::integer(chunks), ir::integer(digits)});
  const ir::Loop entry = loop(chunks * digits);
  const ir::Loop column = loop(digits);
  const ir::Loop chunk = loop(chunks);
  const Expr own = ir::index(element.index);
  const Expr item = ir::index(tile.index) * element.extent + own;
  const Expr digit = read(held, own);
  const ir::Loop other = loop(kRankedChunk);
  const Expr is_equal = equals(read(held, own / kRankedChunk * kRankedChunk + ir::index(other.index)), digit);
  const Expr equals_before = combine_over(
      ir::Op::Add, other, ir::cast(ElementType::I64, both(less(ir::index(other.index), own % kRankedChunk), is_equal)));
  const std::vector<Expr> walked = local({ir::index(chunk.index), ir::index(column.index)});
  const std::vector<Expr> cleared = local({ir::index(entry.index) / digits, ir::index(entry.index) % digits});
  const Expr so_far = choose(equals(ir::index(chunk.index), ir::integer(0)), ir::integer(0), carry(ElementType::I64)) +
                      program.read(table, walked);
  const Expr is_item = less(item, count);
  return {{{.spread = {entry}, .stores = {{table, cleared, ir::integer(0)}}},
           {.spread = {element}, .stores = {{held, local({own}), choose(is_item, digit_of(item), ir::integer(-1))}}},
           {.spread = {element},
            .stores = {{earlier, local({own}), equals_before},
                       {table, local({own / kRankedChunk, digit}), ir::integer(1), is_item, Store::Mode::AtomicAdd}}},
           {.spread = {column}, .serial = {chunk}, .stores = {{table, walked, so_far}}, .carried = so_far}},
          [=](const Expr& at) { return read(held, at); },
          [=](const Expr& at) { return read(earlier, at) + read(table, at / kRankedChunk - 1, read(held, at)); },
          [=](const Expr& which) { return read(table, ir::integer(chunks - 1), which); }};
}

Sorted radix_sort(Program& program, int keys, int64_t limit, Launches& launches) {
  int passes = 1;
  while (std::pow(kMaxDigits, passes) < static_cast<double>(limit)) ++passes;
  int digits = 2;
  while (std::pow(digits, passes) < static_cast<double>(limit)) ++digits;
  Sorted sorted{keys, -1};
  for (int64_t divisor = 1; passes-- > 0; divisor *= digits)
    sorted = Pass(program, sorted, divisor, digits).run(launches);
  return sorted;
}

}  // namespace tilewright::schedules
