#include "schedules/families/radix_sort.h"

#include <cmath>

#include "compiler/planning/algebra.h"
#include "schedules/families/scan.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// An item is compared with the others of its chunk. A tile has a table of counts, by chunk and digit.
constexpr int kChunk = 32;
constexpr int kChunks = 32;
constexpr int kTile = kChunk * kChunks;
constexpr int kMaxDigits = 512;
constexpr int kThreads = 512;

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
    const std::vector<Phase> phases = rank_within_tile();
    if (is_host()) {
      for (const Phase& phase : phases) {
        Nest nest{joined({tile_}, phase.spread), {phase}};
        nest.phases[0].spread.clear();
        launches.push_back(launch_of(program_, nest));
      }
    } else {
      launches.push_back(
          TiledNest{{{tile_}, phases}, {.along = 1, .lanes = kThreads, .threads = kThreads, .depth = 4}});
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

  // A tile's own tensors are in shared memory, which the host lacks.
  int add_local(const std::string& name, const std::vector<Expr>& shape) {
    return is_host() ? program_.add_temporary(name, ElementType::I32, joined({tile_.extent}, shape))
                     : program_.add_temporary(name, ElementType::I32, shape, Place::Shared);
  }
  std::vector<Expr> local(const std::vector<Expr>& at) const {
    return is_host() ? joined({ir::index(tile_.index)}, at) : at;
  }

  std::vector<Phase> rank_within_tile() {
    const int digits = add_local("digit", {ir::integer(kTile)});
    const int earlier = add_local("earlier", {ir::integer(kTile)});
    // With an axis of digits, the threads past its end read nothing while the others write.
    const int table = add_local("table", {ir::integer(kChunks), ir::integer(digits_)});
    const auto read = [&](int tensor, const auto&... at) { return program_.read(tensor, local({at...})); };
    const ir::Loop element = loop(kTile);
    const ir::Loop entry = loop(kChunks * digits_);
    const ir::Loop column = loop(digits_);
    const ir::Loop chunk = loop(kChunks);
    const Expr own = ir::index(element.index);
    const Expr item = ir::index(tile_.index) * kTile + own;
    const Expr digit = read(digits, own);
    const ir::Loop other = loop(kChunk);
    const Expr is_equal = equals(read(digits, own / kChunk * kChunk + ir::index(other.index)), digit);
    const Expr equals_before = combine_over(
        ir::Op::Add, other, ir::cast(ElementType::I64, both(less(ir::index(other.index), own % kChunk), is_equal)));
    const std::vector<Expr> walked = local({ir::index(chunk.index), ir::index(column.index)});
    const std::vector<Expr> cleared = local({ir::index(entry.index) / digits_, ir::index(entry.index) % digits_});
    const Expr so_far =
        choose(equals(ir::index(chunk.index), ir::integer(0)), ir::integer(0), carry(ElementType::I64)) +
        program_.read(table, walked);
    const Expr is_item = less(item, count_);
    return {
        {.spread = {entry}, .stores = {{table, cleared, ir::integer(0)}}},
        {.spread = {element}, .stores = {{digits, local({own}), choose(is_item, digit_of(item), ir::integer(-1))}}},
        {.spread = {element},
         .stores = {{earlier, local({own}), equals_before},
                    {table, local({own / kChunk, digit}), ir::integer(1), is_item, Store::Mode::AtomicAdd}}},
        {.spread = {column}, .serial = {chunk}, .stores = {{table, walked, so_far}}, .carried = so_far},
        {.spread = {element}, .stores = {{ranks_, {item}, read(earlier, own) + read(table, own / kChunk - 1, digit)}}},
        {.spread = {column},
         .stores = {{counts_,
                     {ir::index(column.index) * tile_.extent + ir::index(tile_.index)},
                     read(table, ir::integer(kChunks - 1), ir::index(column.index))}}}};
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
