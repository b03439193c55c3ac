#include "schedules/tiling/tiling_rules.h"

#include <algorithm>
#include <bit>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/tiling/short_windows.h"
#include "schedules/tiling/vectors.h"

namespace tilewright::schedules {
namespace {

using namespace planning;

// Copies of the nest's expressions in one thread's code; more would be slow to compile and spill.
constexpr size_t kMaxUnrolledNodes = 6000;
// Most nodes of a window are indices, which its copies share.
constexpr size_t kMaxUnrolledWindowNodes = 32000;
constexpr size_t kMaxUnrolledWindowTerms = 1024;

int64_t rounded_up(int64_t count) { return std::bit_ceil<uint64_t>(std::max<int64_t>(count, 1)); }

}  // namespace

TilingRules::TilingRules(const Program& program, const Nest& nest)
    : is_host_(program.target.is_host()),
      has_serial_(has_serial_loops(nest)),
      has_shared_tensors_(has_shared_tensors(program, nest)),
      rank_(nest.rows.size()),
      window_terms_(window_terms(program, nest)) {
  Bounds bounds(program);
  bounds.bind(nest.rows);
  const Vectors vectors(program, nest);
  if (rank_ > 0) {
    width_ = bounds.most(nest.rows.back().extent);
    vector_across_ = vectors.widest(nest.rows.back().index);
    can_unroll_ = !bounding_indices(nest).contains(nest.rows[rank_ > 1 ? rank_ - 2 : 0].index);
  }
  if (rank_ > 1) height_ = bounds.most(nest.rows[rank_ - 2].extent);
  for (const ir::Loop& loop : shareable_loops(program, nest)) {
    longest_shared_ = std::max({longest_shared_, bounds.most(loop.extent), int64_t{1}});
    vector_along_ = std::max(vector_along_, vectors.widest(loop.index));
  }
  nodes_ = nodes_of(nest, [](const ir::Expr&) { return true; }).size();
  has_loops_ = has_serial_ || longest_shared_ > 0 || std::ranges::any_of(expressions_of(nest), ir::has_reduction);
  for (int cache : {1, 2}) cached_reads_[cache] = cached_reads(program, nest, cache).size();
}

std::vector<Knob<Tiling>> TilingRules::knobs(bool along) const {
  std::vector<Knob<Tiling>> knobs = {
      {"vector", &Tiling::vector, is_host_ ? std::vector{1, 4, 8, 16, 32} : std::vector{1, 2, 4, 8, 16}},
      {"threads", &Tiling::threads,
       is_host_ ? std::vector{1, 16, 256, 4096} : std::vector{32, 64, 128, 256, 512, 1024}}};
  if (!is_host_) knobs.push_back({"lanes", &Tiling::lanes, {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}});
  if (is_host_ && !along) knobs.push_back({"lanes", &Tiling::lanes, {1, 16, 256, 4096}});
  if (!along) knobs.push_back({"unroll", &Tiling::unroll, {1, 2, 4, 8}});
  std::vector depths = {1, 2, 4, 8, 16, 32};
  // A sequential loop has nothing but its depth to hide the time of a load.
  depths.resize(is_host_ ? (has_serial_ ? 5 : 3) : (has_serial_ && !along ? 6 : 5));
  if (!along && window_terms_ > depths.back()) depths.push_back(static_cast<int>(rounded_up(window_terms_)));
  if (has_loops_) knobs.push_back({"depth", &Tiling::depth, depths, {}, true});
  if (!is_host_ && !along && longest_shared_ > 0) knobs.push_back({"share", &Tiling::share, {0, 1}});
  if (!is_host_ && along) knobs.push_back({"cache", &Tiling::cache, {0, 1, 2}});
  return knobs;
}

const char* TilingRules::objection(const Tiling& tiling) const {
  if (tiling.lanes > tiling.threads) return "a block cannot have more lanes than threads";
  if (unrolls_windows(tiling, window_terms_)) {
    const size_t terms = static_cast<size_t>(tiling.vector) * tiling.unroll * window_terms_;
    const bool fits = terms <= kMaxUnrolledWindowTerms && terms * nodes_ <= kMaxUnrolledWindowNodes;
    return fits ? objection_across(tiling) : "the unrolled code would be too large";
  }
  const size_t copies = (is_host_ ? std::max(tiling.vector / 8, 1) : tiling.vector) * tiling.unroll * tiling.depth;
  if (copies > 1 && (copies * nodes_ * (is_host_ ? 16 : 1) > kMaxUnrolledNodes || copies > 128))
    return "the unrolled code would be too large";
  return tiling.along ? objection_along(tiling) : objection_across(tiling);
}

const char* TilingRules::objection_across(const Tiling& tiling) const {
  if (has_shared_tensors_) return "a row with shared tensors needs a whole block";
  if (tiling.vector > std::min<int64_t>(vector_across_, rounded_up(width_))) return "no tensor allows so wide a vector";
  const int64_t vectors = rounded_up(ceil_div(width_, tiling.vector));
  const int64_t slack = is_host_ ? 8 : 1;
  const int64_t height = rank_ > 1 ? height_ : ceil_div(vectors, tiling.lanes);
  if (tiling.unroll > 1 && (!can_unroll_ || tiling.unroll > rounded_up(height))) return "there are no rows to unroll";
  if (tiling.share) {
    if (has_serial_) return "a sequential loop cannot be shared";
    if (tiling.groups() == 1 || tiling.groups() > rounded_up(longest_shared_))
      return "the groups have nothing to share";
    if (tiling.threads * tiling.vector * tiling.unroll > 4096) return "the partial results would not fit shared memory";
    return tiling.lanes > vectors ? "the lanes outnumber the rows" : nullptr;
  }
  const bool is_smallest = tiling.threads <= (is_host_ ? 1 : 32);
  if (rank_ <= 1 && tiling.lanes != tiling.threads) return "one row index needs no groups";
  if (tiling.lanes > vectors * slack && !(is_smallest && rank_ <= 1)) return "the lanes outnumber the rows";
  const bool is_too_tall = tiling.groups() > slack * rounded_up(ceil_div(height, tiling.unroll));
  return is_too_tall && !is_smallest ? "the groups outnumber the rows" : nullptr;
}

const char* TilingRules::objection_along(const Tiling& tiling) const {
  if (has_serial_ && !has_shared_tensors_) return "a sequential loop cannot be shared";
  if (tiling.vector > vector_along_) return "no tensor allows so wide a vector";
  const bool needs_block = has_shared_tensors_ || tiling.parts > 1;
  if (needs_block && tiling.groups() > 1) return "a row needs a whole block";
  const bool is_smallest = tiling.threads <= (is_host_ ? 1 : 32);
  if (tiling.groups() > rounded_up(width_) && !is_smallest) return "the groups outnumber the rows";
  const int64_t steps = ceil_div(longest_shared_, int64_t{tiling.vector} * tiling.lanes * tiling.parts);
  const bool overhangs = tiling.lanes > rounded_up(ceil_div(longest_shared_, tiling.vector * tiling.parts));
  if (overhangs && !has_shared_tensors_ && !(needs_block && is_smallest)) return "the lanes outnumber a row's elements";
  if (tiling.cache == 0) return nullptr;
  if (cached_reads_[tiling.cache] == cached_reads_[tiling.cache - 1])
    return "there is nothing more to keep in registers";
  if (tiling.depth > 1) return "a cached row is unrolled whole";
  const int64_t values = steps * tiling.vector;
  const int64_t room = std::min<int64_t>(kMaxCachedValues * 2, 65536 / tiling.threads - 24);
  const bool fits = values <= kMaxCachedValues && values * static_cast<int64_t>(cached_reads_[tiling.cache]) <= room;
  return fits && values * nodes_ <= kMaxUnrolledNodes ? nullptr : "the row does not fit the registers";
}

}  // namespace tilewright::schedules
