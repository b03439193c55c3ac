#include "tuner/job/settings.h"

#include <fmt/format.h>

namespace tilewright::tuner {
namespace {

using Kind = SettingInfo::Kind;
using Stage = SettingInfo::Stage;

constexpr SettingInfo kSettings[] = {
    {"shape", Kind::Repeated, Stage::Compiling, "A value or a range for each size: m=1..4096,k=11008"},
    {"type", Kind::Repeated, Stage::Compiling, "Binds a type parameter: T=bf16"},
    {"target", Kind::Single, Stage::Compiling, "sm_90a, sm_80, ... or host; by default the GPU present, else host"},
    {"allow-atomics", Kind::Flag, Stage::Compiling, "Allow float sums whose bits differ from run to run"},
    {"cut", Kind::Flag, Stage::Compiling, "Cut it into pieces as a model, however small it is"},
    {"retune", Kind::Flag, Stage::Compiling, "Search further for the pieces of a model that are tuned already"},
    {"in", Kind::Repeated, Stage::Measuring, "An input: x=x.npy, or delay=7 for a scalar"},
    {"bounds", Kind::Repeated, Stage::Measuring, "The least and greatest value of a random input: length=1..4096"},
    {"space", Kind::Single, Stage::Both, "0: one good default; 1: a short list; 2: the full search (default)"},
    {"config", Kind::Repeated, Stage::Both, "Search only candidates with these knobs: parts=4,stages=3"},
    {"exhaustive", Kind::Flag, Stage::Both, "Time every candidate"},
    {"budget", Kind::Single, Stage::Measuring, "Finish within about this time: 60s, 5m, 8h"},
    {"max-kernels", Kind::Single, Stage::Measuring,
     "The most winners in one dispatch table (default 48; 12 for a piece)"},
    {"no-fallback", Kind::Flag, Stage::Both, "Store no kernel for sizes outside the range"},
    {"contiguous", Kind::Flag, Stage::Both, "Store no kernels for views and other layouts"},
    {"method", Kind::Repeated, Stage::Measuring,
     "graph (default), events or wall; of several, the first is dispatched"},
    {"prefetch-const", Kind::Flag, Stage::Measuring, "Time launches that opt in to fetching const tensors early"},
    {"time-limit", Kind::Single, Stage::Measuring, "The longest that one call of a candidate may take: 10s"},
    {"require-checked", Kind::Flag, Stage::Measuring, "Fail where the check could not tell a wrong winner"},
    {"retry-failed", Kind::Flag, Stage::Measuring, "Run candidates again that failed in an earlier run"},
};

}  // namespace

std::vector<std::string> values_of(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? std::vector<std::string>() : found->second;
}

std::string joined(const Settings& settings, const std::string& name) {
  return fmt::to_string(fmt::join(values_of(settings, name), ","));
}

std::span<const SettingInfo> known_settings() { return kSettings; }

}  // namespace tilewright::tuner
