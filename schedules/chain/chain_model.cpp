#include "schedules/chain/chain_model.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"
#include "schedules/common/instructions.h"
#include "schedules/common/machine.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;

constexpr size_t kByTurn = 1;
constexpr size_t kByRow = 2;
constexpr size_t kByState = 4;

// Copies of the chain's expressions in one thread's code; more would be slow to compile.
constexpr double kMostChainNodes = 6000;
constexpr double kMostChainRegisters = 128;
constexpr int kMostMeetingBytes = 48 * 1024;
constexpr int kLeastSiblings = 4;
constexpr int kMostTiers = 5;
// Of the L2 cache, for what all running blocks read again.
constexpr double kRereadCacheBytes = 24e6;
// Nearly all parts of a row take the first records of the top tier, in turn. Beyond so many, each adds this long.
constexpr double kUnnoticedParts = 1024;
constexpr double kMicrosecondsForPart = 0.012;

int64_t power_above(int64_t count) { return std::bit_ceil<uint64_t>(std::max<int64_t>(count, 1)); }

// Whether a recurrence composes by more than one instruction: it multiplies its state.
bool has_factor(const Recurrence& recurrence) {
  return ir::any_node(recurrence.step, [&](const Expr& expr) {
    return (expr->op == Op::Mul || expr->op == Op::Div) && ir::reads_tensor(expr, recurrence.state->id);
  });
}

}  // namespace

ChainModel::ChainModel(const Program& program, const Chain& chain) : program_(program), chain_(chain) {
  Bounds bounds(program);
  most_turns_ = bounds.most(chain.time.extent);
  if (chain.states) most_states_ = std::max<int64_t>(bounds.most(chain.states->extent), 1);
  if (!chain.rows.empty()) most_last_rows_ = bounds.most(chain.rows.back().extent);
  const auto add_access = [&](const Expr& read, bool is_load) {
    accesses_.push_back({read, widest_vectors(read), differences_of(read),
                         static_cast<double>(unit_bytes(program.tensor(read->id).type)), is_load});
  };
  const Nest nest = as_nest(chain);
  const bool is_quick = approximations_for(program, nest) != Approximate::Nothing;
  for (const Expr& expr : nodes_of(nest, [](const Expr&) { return true; })) {
    const auto is_held = [&](const Recurrence& one) {
      const auto is_same = [&](const Expr& other) { return ir::equal(other, expr); };
      return is_same(one.previous) || (is_same(one.state) && !ir::any_node(one.step, is_same));
    };
    if (std::ranges::any_of(chain.recurrences, is_held)) continue;
    const size_t differs = ir::is_reduction(expr->op) ? differences_of(expr->term()) : differences_of(expr);
    if (is_read(expr)) add_access(expr, true);
    const bool is_special = instructions_of(expr) > 1;
    nodes_[differs] += code_length_of(expr, false) > 0 ? std::max(code_length_of(expr, false) / 4, 1.0) : 0;
    // An addition mostly takes in a product.
    operations_[differs] += expr->op == Op::Add      ? instructions_of(expr) / 4
                            : is_special && is_quick ? 2
                                                     : instructions_of(expr);
    special_operations_[differs] += is_special ? 1 : 0;
    reductions_ += ir::is_reduction(expr->op) ? 1 : 0;
  }
  for (const Store& store : chain.stores) add_access(program.read(store.tensor, store.indices), false);
}

size_t ChainModel::differences_of(const Expr& expr) const {
  return (ir::uses_index(expr, chain_.time.index) ? kByTurn : 0) |
         (!chain_.rows.empty() && ir::uses_index(expr, chain_.rows.back().index) ? kByRow : 0) |
         (chain_.states && ir::uses_index(expr, chain_.states->index) ? kByState : 0);
}

int ChainModel::states_of_thread(const ChainTiling& tiling) const {
  return static_cast<int>(ceil_div(most_states_, tiling.share));
}

ChainModel::Vectors ChainModel::widest_vectors(const Expr& access) const {
  if (access->operands.empty()) return {};
  const auto step_along = [&](int index) -> int64_t {
    const auto moves = [&](const Expr& outer) { return ir::uses_index(outer, index); };
    if (std::any_of(access->operands.begin(), access->operands.end() - 1, moves)) return 0;
    return slope(access->operands.back(), index).value_or(0);
  };
  Vectors found;
  if (const int64_t step = step_along(chain_.time.index); std::abs(step) == 1) {
    found = {Axis::Time, step < 0};
  } else if (!chain_.rows.empty() && step_along(chain_.rows.back().index) == 1) {
    found = {Axis::Row};
  } else if (chain_.states && step_along(chain_.states->index) == 1) {
    found = {Axis::State};
  }
  const ElementType type = program_.tensor(access->id).type;
  if (found.axis == Axis::None || !program_.is_dense(access->id) || is_packed(type)) return found;
  const Expr length = padded_shape(program_, access->id).back();
  const auto is_aligned = [&](int width, bool may_assume) {
    std::vector<int64_t> multiples(program_.sizes.size(), 1);
    if (access->operands.size() == 1 && !found.is_mirrored) return true;
    // A temporary is no reason to turn sizes away.
    return may_assume && program_.storage(access->id).place == Place::Parameter
               ? assume_multiple(program_, length, width, multiples)
               : known_multiple(length, multiples) % width == 0;
  };
  for (found.width = kWidestAccess / unit_bytes(type); !is_aligned(found.width, true);) found.width /= 2;
  for (int& width = found.width_at_any_size = found.width; !is_aligned(width, false);) width /= 2;
  return found;
}

int ChainModel::width_of(const Vectors& widest, const ChainTiling& tiling) const {
  const int count = widest.axis == Axis::Time  ? tiling.run
                    : widest.axis == Axis::Row ? tiling.vector
                                               : states_of_thread(tiling);
  return std::min(tiling.aligned != 0 ? widest.width : widest.width_at_any_size, count & -count);
}

ChainModel::Vectors ChainModel::vectors_of(const Expr& access, const ChainTiling& tiling) const {
  Vectors vectors = widest_vectors(access);
  vectors.width = width_of(vectors, tiling);
  return vectors;
}

std::vector<int64_t> ChainModel::size_multiples(const ChainTiling& tiling) const {
  std::vector<int64_t> multiples(program_.sizes.size(), 1);
  for (const Access& access : accesses_) {
    const int tensor = access.read->id;
    if (access.widest.width > 1 && program_.storage(tensor).place == Place::Parameter &&
        (access.read->operands.size() > 1 || access.widest.is_mirrored)) {
      assume_multiple(program_, padded_shape(program_, tensor).back(), width_of(access.widest, tiling), multiples);
    }
  }
  return multiples;
}

// Of a value, in one thread and one round.
double ChainModel::copies(size_t differs, const ChainTiling& tiling) const {
  return ((differs & kByTurn) != 0 ? tiling.run : 1.0) * ((differs & kByRow) != 0 ? tiling.vector : 1) *
         ((differs & kByState) != 0 ? states_of_thread(tiling) : 1);
}

double ChainModel::registers(const ChainTiling& tiling) const {
  double count = 20;
  for (const Access& access : accesses_) {
    const double words = std::max(access.bytes, 4.0 / width_of(access.widest, tiling)) / 4;
    const int rounds = (access.differs & kByTurn) != 0 && access.is_load ? tiling.depth : 1;
    if (access.is_load || (access.differs & kByTurn) != 0) count += copies(access.differs, tiling) * words * rounds;
  }
  for (const Recurrence& recurrence : chain_.recurrences) {
    const double states = copies(differences_of(recurrence.state) & ~kByTurn, tiling);
    const int words = bits_of(recurrence.state->type) / 32;
    // Until a run's start is known, its links wait.
    const double links = tiling.lanes * tiling.groups == 1 ? 0 : (has_factor(recurrence) ? 2 : 1) * (tiling.run + 1);
    count += words * states * (1 + links);
  }
  return count + reductions_ * tiling.run * tiling.vector;
}

int ChainModel::tiers(const ChainTiling& tiling) const {
  if (!tiling.has_parts()) return 0;
  int count = 1;
  for (int64_t turns = tiling.turns_in_part(); (turns *= tiling.runs_in_round()) < most_turns_;) ++count;
  return count;
}

// As multiples of the last. A part is walked once more for each recurrence, as far as that one's links.
double ChainModel::walks(const ChainTiling& tiling) const {
  return tiling.has_parts() ? 0.5 * static_cast<double>(chain_.recurrences.size()) + 1 : 1;
}

const char* ChainModel::objection(const ChainTiling& tiling) const {
  const int together = tiling.lanes * tiling.share;
  if (together > kWarpThreads) return "the lanes and the sharers of a row must fit a warp";
  if (together * tiling.groups > tiling.threads) return "a row needs more threads than the block has";
  if (tiling.share > power_above(most_states_)) return "the sharers outnumber the states";
  const bool is_smallest = tiling.threads == kWarpThreads;
  if (tiling.row_threads() > power_above(ceil_div(most_last_rows_, tiling.vector)) && !is_smallest)
    return "the threads outnumber the rows";
  if (tiling.turns_loaded() > power_above(most_turns_)) return "a round is longer than the recurrence";
  if (tiling.has_parts()) {
    if (tiling.turns_in_part() >= most_turns_) return "a part is as long as the recurrence";
    if (tiling.runs_in_round() < kLeastSiblings || tiers(tiling) > kMostTiers)
      return "a row has too few lanes and groups to gather its parts";
  }
  int widest_row = 1;
  for (const Access& access : accesses_)
    widest_row = std::max(widest_row, access.widest.axis == Axis::Row ? access.widest.width : 1);
  if (tiling.vector > widest_row) return "no tensor allows so wide a vector";
  double nodes = 0;
  for (size_t differs = 0; differs < nodes_.size(); ++differs) nodes += nodes_[differs] * copies(differs, tiling);
  const bool is_least =
      tiling.run * tiling.vector * tiling.depth == 1 && (together == kWarpThreads || most_states_ <= tiling.share);
  if (is_least && !tiling.composes()) return nullptr;
  if (nodes * tiling.depth * (tiling.composes() ? 3 : 1) * walks(tiling) > kMostChainNodes)
    return "the unrolled code would be too large";
  if (registers(tiling) > std::min(kMostChainRegisters, 65536.0 / tiling.threads))
    return "a round does not fit the registers";
  double meeting = 0;
  for (const Recurrence& recurrence : chain_.recurrences) {
    meeting += 4.0 * unit_bytes(recurrence.state->type) * copies(differences_of(recurrence.state) & ~kByTurn, tiling) *
               tiling.threads / tiling.lanes;
  }
  return tiling.groups > 1 && meeting > kMostMeetingBytes ? "the groups' links do not fit shared memory" : nullptr;
}

double ChainModel::instructions_in_round(const ChainTiling& tiling) const {
  double count = 8.0 / tiling.depth + reductions_ * tiling.run * tiling.vector * 3 * std::log2(tiling.share);
  for (size_t differs = 0; differs < operations_.size(); ++differs)
    count += (differs & kByTurn) != 0 ? operations_[differs] * copies(differs, tiling) : 0;
  for (const Access& access : accesses_) {
    const double accesses = copies(access.differs, tiling) / width_of(access.widest, tiling);
    if ((access.differs & kByTurn) != 0) count += 3 * accesses;
  }
  if (!tiling.composes()) return count;
  for (const Recurrence& recurrence : chain_.recurrences) {
    count += copies(differences_of(recurrence.state) & ~kByTurn, tiling) *
             (has_factor(recurrence) ? 7 * tiling.run + 12 : tiling.run);
  }
  return count + instructions_to_meet(tiling);
}

double ChainModel::instructions_to_meet(const ChainTiling& tiling) const {
  double count = 0;
  for (const Recurrence& recurrence : chain_.recurrences) {
    const bool is_scaled = has_factor(recurrence);
    count += copies(differences_of(recurrence.state) & ~kByTurn, tiling) *
             (std::log2(tiling.lanes) * (is_scaled ? 24 : 4) + (tiling.groups - 1) * (is_scaled ? 4 : 3) + 8);
  }
  return count;
}

ChainModel::LookBack ChainModel::look_back(const ChainTiling& tiling, int64_t parts) const {
  if (!tiling.has_parts()) return {};
  double records = 0;  // That a thread takes in each tier, one after another.
  for (const Recurrence& recurrence : chain_.recurrences)
    records += copies(differences_of(recurrence.state) & ~kByTurn, tiling);
  const double stages = static_cast<double>(chain_.recurrences.size());
  LookBack cost{.instructions = (tiers(tiling) + 1) * (instructions_to_meet(tiling) + 20 * records)};
  for (int64_t nodes = parts; nodes > 1; nodes = ceil_div(nodes, tiling.runs_in_round())) {
    cost.microseconds += 0.6 * stages + 0.3 * records;
    // Half of the siblings are elders. A record is read about twice, and then counted down.
    cost.bytes += records * tiling.threads * std::min<double>(nodes, tiling.runs_in_round()) / tiling.runs_in_round() *
                  2 * kWidestAccess;
  }
  return cost;
}

double ChainModel::microseconds(const ChainTiling& tiling, const SizePoint& point) const {
  const Machine machine(program_.target);
  Bounds bounds(program_, point);
  const double turns = std::max<double>(bounds.most(chain_.time.extent), 1);
  const double last_rows = chain_.rows.empty() ? 1 : std::max<double>(bounds.most(chain_.rows.back().extent), 1);
  const double parts = tiling.has_parts() ? std::ceil(turns / tiling.turns_in_part()) : 1;
  const double blocks = std::max(bounds.most(extents_of(chain_.rows)) / last_rows, 1.0) * parts *
                        std::ceil(last_rows / tiling.rows_in_block());
  const double batches = tiling.has_parts() ? tiling.span : std::ceil(turns / tiling.turns_loaded());
  const double rounds = batches * tiling.depth;

  const int rows_in_warp = std::min(tiling.row_threads(), kWarpThreads / (tiling.lanes * tiling.share));
  const int time_in_warp = kWarpThreads / (tiling.share * rows_in_warp);
  double bytes = 0;
  double loaded = 0;
  double lines = 0;  // That a warp's accesses touch in a round. The L1 cache takes a cycle for each.
  for (const Access& access : accesses_) {
    const bool by_turn = (access.differs & kByTurn) != 0;
    const double elements = bounds.most(program_.tensor(access.read->id).shape);
    const double piece = width_of(access.widest, tiling) * access.bytes;
    const Axis axis = access.widest.axis;
    const double own = access.bytes * (axis == Axis::Time    ? tiling.run
                                       : axis == Axis::Row   ? tiling.vector
                                       : axis == Axis::State ? states_of_thread(tiling)
                                                             : 1);
    const double neighbours = axis == Axis::Time    ? time_in_warp
                              : axis == Axis::Row   ? rows_in_warp
                              : axis == Axis::State ? tiling.share
                                                    : 1;
    const double places = (by_turn ? time_in_warp : 1) * ((access.differs & kByRow) != 0 ? rows_in_warp : 1) *
                          ((access.differs & kByState) != 0 ? tiling.share : 1) / neighbours;
    // Device memory gives whole sectors, and likes them in pairs. What a thread takes next may still be in the cache.
    const double stretch = own * neighbours * (axis == Axis::Time ? 2 * tiling.depth : 1);
    const double waste = std::clamp(2 * kCacheSector / stretch, 1.0, 4.0);
    // An instruction that fills only part of each sector takes as much of the caches' time as one that fills it.
    const double filled = piece < own ? piece : piece * neighbours;
    const double partial = filled < kCacheSector ? 0.05 * (kCacheSector / filled + own / piece) : 0;
    bytes += elements * access.bytes * (waste + partial * (access.is_load ? 0.3 : 1));
    loaded += access.is_load ? elements * access.bytes : 0;
    if (by_turn) {
      lines += copies(access.differs, tiling) * access.bytes / piece *
               std::max(places * std::ceil(own * neighbours / kCacheLine), piece * kWarpThreads / kCacheLine);
    }
  }

  const LookBack waiting = look_back(tiling, std::llround(parts));
  const double instructions = instructions_in_round(tiling) * walks(tiling) + waiting.instructions / rounds;
  double special = 0;
  for (size_t differs = kByTurn; differs < special_operations_.size(); differs += 2)
    special += special_operations_[differs] * copies(differs, tiling) * walks(tiling);
  const double per_processor = std::ceil(blocks / machine.processors);
  const double warps = per_processor * tiling.threads / kWarpThreads;
  // In a cycle a multiprocessor starts about 3.2 instructions, or half a special one.
  const double cycles = std::max({instructions / std::min(3.2, 0.7 * warps), 2 * special, lines});
  const double issue = (warps * rounds * cycles + 60 * per_processor) / machine.cycles_per_microsecond;
  const double resident =
      std::clamp(std::floor(65536 / (std::max(registers(tiling) + 8, 32.0) * tiling.threads)), 1.0, 32.0);
  const double stages = static_cast<double>(chain_.recurrences.size());
  const double in_order =
      stages * (8 * tiling.run + 40 * std::log2(tiling.lanes) + (tiling.groups > 1 ? 80 + 5 * tiling.groups : 0));
  const double rereads = tiling.span > 1 ? stages : 0;
  const double one_block = batches * (1.3 + 0.6 * rereads) * machine.memory_latency + waiting.microseconds +
                           rounds * (in_order * walks(tiling) + 1.5 * instructions) / machine.cycles_per_microsecond;
  const double latency = std::max(per_processor / resident, 1.0) * one_block;
  const double running = loaded * std::min(resident / per_processor, 1.0);
  bytes += rereads * loaded * std::clamp(running / kRereadCacheBytes - 0.4, 0.15, 1.0) +
           blocks * waiting.bytes * machine.bytes_per_microsecond / machine.cache_bytes_per_microsecond;
  const double memory = bytes / std::min(machine.bytes_per_microsecond, blocks * machine.bytes_per_processor);
  // The last wave runs on a device that is partly idle.
  const double tail = per_processor > resident ? 0.3 * one_block : 0;
  // Warps that meet in each round load together and then compute together, so only other blocks fill the gaps.
  const double together = std::min(per_processor, resident) * (tiling.groups > 1 ? 1 : tiling.threads / 64.0 + 0.5);
  const double in_turn = (issue + latency + memory - std::max({issue, latency, memory})) * 0.5 / together;
  const double crowding = std::max(parts - kUnnoticedParts, 0.0) * kMicrosecondsForPart;
  return machine.launch + crowding + soft_maximum({issue, latency, memory, blocks / machine.blocks_per_microsecond}) +
         tail + in_turn;
}

}  // namespace tilewright::schedules
