// A ranked reduction sorts each row once, for all of its places.
#include <algorithm>
#include <bit>

#include "compiler/reference/evaluator.h"

namespace tilewright::reference {
namespace {

// Other threads, and later samples, get to see the orders of rows this long, until so many places are held.
constexpr int64_t kLongRow = 64;
constexpr int64_t kMostHeldPlaces = 1 << 24;

}  // namespace

Estimate Evaluator::rank(const Step& step) {
  const Estimate extent = evaluate(*step.operands[0]);
  const Estimate place = evaluate(*step.operands[2]);
  const int64_t end = std::clamp<int64_t>(extent.integer, 0, plan::kMaxExtent);
  Estimate result{};
  if (place.integer >= 0 && place.integer < end) result = ranking_of(*step.terms, end).indices[place.integer];
  if (!place.is_exact()) result.error = static_cast<double>(end);
  return extent.is_exact() ? result : opened(result);
}

const Ranking& Evaluator::ranking_of(const Step& terms, int64_t end) {
  Cached& cached = caches_[terms.cache];
  if (is_current(terms, cached)) return *cached.ranking;
  MemoKey key;
  for (int slot : terms.dependencies) key += static_cast<char32_t>(slots_[slot].value);
  const bool is_shared = terms.rankings && end >= kLongRow && program_.held_places < kMostHeldPlaces;
  const std::shared_ptr<Ranking> ranking = is_shared ? terms.rankings->at(key) : std::make_shared<Ranking>();
  std::call_once(ranking->is_done, [&] {
    std::vector<Estimate> values;
    for_all_terms(terms, end, [&](std::span<const Term> run) {
      for (const Term& next : run) values.push_back(next.value);
    });
    spend(end * static_cast<int64_t>(std::bit_width<uint64_t>(end)) / 4);
    ranking->indices = indices_in_order(*terms.node, values, terms.has_one_source);
    if (is_shared) program_.held_places += end;
  });
  cached.ranking = ranking;
  cached.computed_at = clock_;
  return *cached.ranking;
}

}  // namespace tilewright::reference
