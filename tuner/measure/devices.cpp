#include "tuner/measure/devices.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <numeric>

#include "compiler/error.h"
#include "runtime/cuda/gpu.h"
#include "tuner/common/text.h"
#include "tuner/common/work.h"

namespace tilewright::tuner {
namespace {

constexpr int kAmpere = 80;
constexpr int kHopper = 90;

runtime::DeviceInfo basics_of(int device) {
  return device == kHost ? runtime::describe_host() : runtime::describe_gpu(device);
}

// Hopper's code runs on Hopper alone; older code runs on every later card.
bool runs(int capability, const Target& target) {
  return target.capability == kHopper ? capability == kHopper : capability >= target.capability;
}

// Of one multiprocessor in one clock, in dense 16-bit floats; 0 where unknown.
int tensor_flops(int capability) {
  if (capability == kHopper) return 4096;
  if (capability == kAmpere) return 2048;
  return capability > kAmpere && capability < kHopper ? 1024 : 0;
}

// The `let` that is stored whole under any schedule, because a `for` reads it while writing it, and its bytes.
std::pair<int, double> largest_recurrence(const ir::Operator& op, const SizePoint& point) {
  std::pair<int, double> largest;
  for (const ir::Statement& statement : op.statements) {
    const ir::Tensor& target = op.tensors[statement.target];
    if (target.role != ir::Role::Let || statement.kind == ir::Statement::Kind::Define) continue;
    const double bytes = element_count(op, statement.target, point) * bits_of(target.type) / 8;
    if (bytes > largest.second && ir::reads_tensor(statement, statement.target)) largest = {statement.target, bytes};
  }
  return largest;
}

Target default_target(int device) {
  if (cuda::device_count() == 0) {
    spdlog::info("target: host, since no GPU is present");
    return {};
  }
  const runtime::DeviceInfo gpu = runtime::describe_gpu(device);
  if (gpu.capability < kAmpere) {
    spdlog::info("target: host, since the {} is older than sm_80", gpu.model);
    return {};
  }
  const Target target{gpu.capability > kHopper ? kAmpere : gpu.capability, gpu.processors};
  spdlog::info("target: {}, for the {}", target.name(), gpu.model);
  return target;
}

}  // namespace

Target choose_target(const std::string& name, const std::vector<int>& wanted) {
  if (!name.empty()) return Target::parse(name);
  static const Target target = default_target(wanted.empty() ? 0 : wanted.front());  // Logged once for all jobs.
  return target;
}

std::vector<int> devices_for(const Target& target, const std::vector<int>& wanted) {
  if (target.is_host()) {
    if (!wanted.empty()) spdlog::warn("--devices names GPUs, and has no effect on the target host");
    return {kHost};
  }
  if (cuda::device_count() > 0) cuda::check_driver_version();
  std::vector<int> offered = wanted;
  if (offered.empty()) {
    offered.resize(cuda::device_count());
    std::iota(offered.begin(), offered.end(), 0);
  }
  std::vector<int> devices;
  std::string model;
  for (int device : offered) {
    const runtime::DeviceInfo gpu = runtime::describe_gpu(device);
    if (!runs(gpu.capability, target) && !wanted.empty()) {
      spdlog::warn("GPU {} ({}) is left idle: it does not run {} code", device, gpu.model, target.name());
    }
    if (!runs(gpu.capability, target) || std::ranges::count(devices, device) > 0) continue;
    if (devices.empty()) model = gpu.model;
    if (gpu.model == model) {
      devices.push_back(device);
    } else {
      spdlog::warn("GPU {0} ({1}) is left idle: its times would not compare with the {2}'s. Use --devices {0} for it",
                   device, gpu.model, model);
    }
  }
  if (devices.empty()) {
    throw UserError(
        fmt::format("no GPU here runs {} code; use --target host, or `tune --compile-only` and measure the "
                    "candidates on another machine with tilewright-measure",
                    target.name()));
  }
  return devices;
}

void check_fits(int device, const ir::Operator& op, const SizePoint& point, int copies) {
  const runtime::DeviceInfo info = basics_of(device);
  double needed = copies * parameter_bytes(op, point);
  std::string part;
  if (const auto [let, bytes] = largest_recurrence(op, point); bytes > 0) {
    needed += bytes;
    part = fmt::format(", {} of it to store `{}`", byte_count_text(bytes), op.tensors[let].name);
  }
  if (needed <= static_cast<double>(info.memory_bytes)) return;
  throw UserError(fmt::format("{} at {} needs {} of memory{}, and the limit is the {} of the {}; use smaller sizes",
                              op.name, shape_text(op.sizes, point), byte_count_text(needed), part,
                              byte_count_text(static_cast<double>(info.memory_bytes)), info.model));
}

DeviceModel describe(int device) {
  const runtime::DeviceInfo found = basics_of(device);
  DeviceModel info{Target{found.capability}.name(), found.model, found.processors, found.cache_bytes};
  if (device == kHost) return info;
  using cuda::DeviceAttribute;
  const auto ask = [&](DeviceAttribute attribute) -> double { return cuda::device_attribute(device, attribute); };
  info.peak_gbps = 2 * ask(DeviceAttribute::MemoryClockKhz) * ask(DeviceAttribute::MemoryBusBits) / 8 / 1e6;
  info.peak_tflops = ask(DeviceAttribute::ClockKhz) * found.processors * tensor_flops(found.capability) / 1e9;
  return info;
}

std::unique_ptr<runtime::Device> open_device(int device) {
  return device == kHost ? runtime::open_host() : runtime::open_gpu(device);
}

}  // namespace tilewright::tuner
