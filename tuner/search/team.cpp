#include "tuner/search/team.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/reference/parallel.h"

namespace tilewright::tuner {
namespace {

constexpr int kMostIntakes = 8;
constexpr size_t kRecruitsInAnIntake = 32;
constexpr size_t kRecruitsFromAMember = 4;
constexpr size_t kFirstCellsOfARecruit = 2;
constexpr double kWorthRecruiting = 0.98;  // Of the team's loss.
constexpr double kGoodEnough = 1.02;       // At every cell.

class Picker {
 public:
  Picker(Forecast& forecast, size_t most, const Tryouts& tryouts)
      : forecast_(forecast), most_(most), tryouts_(tryouts) {}

  std::vector<size_t> pick() {
    settle();
    for (int intake = 0; intake < kMostIntakes && !tryouts_.is_time_up() && recruit(); ++intake) settle();
    return cover(forecast_.slowdowns(kDoubt), most_);
  }

 private:
  struct Recruit {
    Config config;
    size_t member;
    std::vector<double> slowdowns;
    double loss = 0;
  };

  // Covers the cells by the forecast, times the kernels where that counts on them, and so on until it holds.
  void settle() {
    do {
      hoped_ = forecast_.slowdowns(1);
      team_ = cover(hoped_, most_);
    } while (!tryouts_.is_time_up() && (try_out_members(1) || try_out_members(kDoubt)));
  }

  double team_slowdown(size_t cell) const {
    return hoped_[std::ranges::min(team_, {}, [&](size_t kernel) { return hoped_[kernel][cell]; })][cell];
  }

  void try_out(size_t kernel, size_t cell) {
    const Config& config = forecast_.kernels()[kernel];
    forecast_.learn(kernel, cell, tryouts_.time(config, forecast_.point(cell), forecast_.best_time(cell)));
  }

  // Wherever one is forecast within `margin` of the team's best. False where there is no such place.
  bool try_out_members(double margin) {
    bool has_tried = false;
    for (size_t cell = 0; cell < forecast_.cell_count() && !tryouts_.is_time_up(); ++cell) {
      for (size_t kernel : team_) {
        if (forecast_.is_known(kernel, cell) || hoped_[kernel][cell] > margin * team_slowdown(cell)) continue;
        try_out(kernel, cell);
        has_tried = true;
      }
    }
    return has_tried;
  }

  // Each member's neighbours, as seen from the cell that it serves worst.
  std::vector<Recruit> prospects() const {
    std::map<size_t, size_t> worst_cells;
    const std::vector<size_t> choices = share_out(hoped_, team_);
    for (size_t cell = 0; cell < choices.size(); ++cell) {
      size_t& worst = worst_cells.try_emplace(choices[cell], cell).first->second;
      if (team_slowdown(cell) > team_slowdown(worst)) worst = cell;
    }
    std::set<Config> seen(forecast_.kernels().begin(), forecast_.kernels().end());
    std::vector<Recruit> found;
    for (const auto& [member, cell] : worst_cells) {
      for (Config& near : forecast_.candidates().neighbours(forecast_.kernels()[member], forecast_.point(cell))) {
        if (tryouts_.may_recruit(near) && seen.insert(near).second) found.push_back({std::move(near), member});
      }
    }
    return found;
  }

  // The most promising first.
  std::vector<Recruit> shortlist() const {
    std::vector<Recruit> all = prospects();
    const Vacancies vacancies(hoped_, team_, most_);
    reference::parallel_for(std::ssize(all), 1, [&](int64_t i, int64_t /*end*/) {
      all[i].slowdowns = forecast_.by_likeness(all[i].config, all[i].member);
      all[i].loss = vacancies.best_for(all[i].slowdowns).loss;
    });
    std::ranges::sort(all, {}, &Recruit::loss);
    std::map<size_t, size_t> counts;
    std::vector<Recruit> best;
    for (Recruit& next : all) {
      if (next.loss > kWorthRecruiting * vacancies.present_loss() || best.size() == kRecruitsInAnIntake) break;
      if (counts[next.member]++ < kRecruitsFromAMember) best.push_back(std::move(next));
    }
    return best;
  }

  bool recruit() {
    std::vector<size_t> cells(forecast_.cell_count());
    std::iota(cells.begin(), cells.end(), 0);
    if (std::ranges::all_of(cells, [&](size_t cell) { return team_slowdown(cell) <= kGoodEnough; })) return false;
    const std::vector<Recruit> recruits = shortlist();
    for (const Recruit& next : recruits) tryouts_.request(next.config);
    for (const Recruit& next : recruits) {
      if (tryouts_.is_time_up()) break;
      const size_t kernel = forecast_.add(next.config);
      std::ranges::sort(cells, {}, [&](size_t cell) { return next.slowdowns[cell] / team_slowdown(cell); });
      for (size_t i = 0; i < std::min(kFirstCellsOfARecruit, cells.size()); ++i) try_out(kernel, cells[i]);
    }
    return !recruits.empty();
  }

  Forecast& forecast_;
  size_t most_;
  const Tryouts& tryouts_;
  Slowdowns hoped_;
  std::vector<size_t> team_;
};

}  // namespace

std::vector<size_t> pick_team(Forecast& forecast, size_t most, const Tryouts& tryouts) {
  return Picker(forecast, most, tryouts).pick();
}

}  // namespace tilewright::tuner
