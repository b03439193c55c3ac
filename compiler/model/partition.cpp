#include "compiler/model/partition.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "compiler/planning/limits.h"

namespace tilewright::model {
namespace {

// Leaves room for scalars, and for tensors that are passed in two shapes.
constexpr size_t kMaxPieceTensors = 48;

}  // namespace

Partition::Partition(const Draft& draft, const Flow& flow)
    : draft_(draft), flow_(flow), after_(draft.statements.size()) {
  std::vector<int> last_writes(flow.readers.size(), -1);
  std::vector<std::vector<int>> reads_since(flow.readers.size());
  for (int i = 0; i < std::ssize(draft.statements); ++i) {
    const int target = draft.statements[i].target;
    std::set<int> earlier(reads_since[target].begin(), reads_since[target].end());
    earlier.insert(last_writes[target]);
    for (int source : flow.sources[i]) {
      earlier.insert(last_writes[source]);
      reads_since[source].push_back(i);
    }
    earlier.erase(-1);
    last_writes[target] = i;
    reads_since[target].clear();
    before_.emplace_back(earlier.begin(), earlier.end());
    for (int statement : earlier) after_[statement].push_back(i);
    group_of_.push_back(i);
    // Constants depend on nothing else, and are ready before all the rest.
    groups_.push_back({{i}, static_cast<double>(flow.constants[target] ? i - std::ssize(draft.statements) : i)});
  }
}

bool Partition::merge(const std::vector<int>& statements) {
  std::set<int> all;
  std::set<double> places;
  for (int statement : statements) {
    all.insert(members(statement).begin(), members(statement).end());
    places.insert(place(statement));
  }
  if (all.size() > planning::kMaxFusedStatements) return false;
  std::set<int> tensors;
  double earliest = *places.begin() - 1;
  double latest = *places.rbegin() + 1;
  for (int member : all) {
    tensors.insert(draft_.statements[member].target);
    tensors.insert(flow_.sources[member].begin(), flow_.sources[member].end());
    for (int other : before_[member]) earliest = all.contains(other) ? earliest : std::max(earliest, place(other));
    for (int other : after_[member]) latest = all.contains(other) ? latest : std::min(latest, place(other));
  }
  const auto fits = [&](double place) { return earliest < place && place < latest; };
  const auto own = std::find_if(places.rbegin(), places.rend(), fits);
  const double chosen = own != places.rend() ? *own : (earliest + latest) / 2;
  if (tensors.size() > kMaxPieceTensors || !fits(chosen)) return false;

  const int kept = group_of_[statements[0]];
  for (int member : all) {
    groups_[group_of_[member]].members.clear();
    group_of_[member] = kept;
  }
  groups_[kept] = {{all.begin(), all.end()}, chosen};
  return true;
}

std::vector<std::vector<int>> Partition::in_order() const {
  std::vector<Group> groups = groups_;
  std::ranges::sort(groups, {}, [](const Group& group) { return std::tie(group.place, group.members); });
  std::vector<std::vector<int>> ordered;
  for (const Group& group : groups) {
    if (!group.members.empty()) ordered.push_back(group.members);
  }
  return ordered;
}

}  // namespace tilewright::model
