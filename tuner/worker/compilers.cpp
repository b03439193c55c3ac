#include "tuner/worker/compilers.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <mutex>

#include "compiler/ir/signature.h"
#include "runtime/plan/text.h"
#include "tuner/worker/orders.h"
#include "tuner/worker/serve_compiler.h"
#include "tuner/worker/subprocess.h"

namespace tilewright::tuner {
namespace {

// Each statement may be a kernel of its own, so a longer operator gets more time.
constexpr double kStatementsInATimeLimit = 32;

// Whichever of the two processes outlives the other removes the folder, so a kill leaves no files.
struct Folder {
  Folder() {
    const char* chosen = std::getenv("TMPDIR");
    path = std::filesystem::path(chosen && *chosen ? chosen : "/tmp") / "tilewright-XXXXXX";
    if (mkdtemp(path.data())) return;
    throw std::system_error(errno, std::generic_category(),
                            "cannot create " + path + "; set TMPDIR to a writable folder");
  }
  Folder(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path;
};

struct Child {
  explicit Child(const std::string& program) : process({program, std::string(kServeCompiler), folder.path}) {}

  Folder folder;
  Subprocess process;
};

}  // namespace

class Compilers::Pool {
 public:
  Pool(std::string program, double cpu_seconds) : program_(std::move(program)), cpu_seconds_(cpu_seconds) {}
  Pool(const Pool&) = delete;

  ~Pool() {
    for (const auto& child : idle_) child->process.kill();  // All at once, rather than one by one.
  }

  double cpu_seconds() const { return cpu_seconds_; }

  Delivery fill(const Order& order, const std::stop_token& stop) {
    for (int attempt = 0;; ++attempt) {
      std::unique_ptr<Child> child = attempt == 0 ? take() : std::make_unique<Child>(program_);
      if (std::optional<Delivery> delivery = ask(child->process, order, stop)) {
        const std::lock_guard lock(mutex_);
        if (!stop.stop_requested()) idle_.push_back(std::move(child));
        return std::move(*delivery);
      }
      child->process.kill();  // It may have left children.
      const Subprocess::Ending ending = child->process.wait();
      if (attempt == 0 && ending.was_killed() && !stop.stop_requested()) continue;
      return {{}, complaint_about(ending, order)};
    }
  }

 private:
  std::unique_ptr<Child> take() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return std::make_unique<Child>(program_);
    }
    std::unique_ptr<Child> child = std::move(idle_.back());
    idle_.pop_back();
    return child;
  }

  static std::optional<Delivery> ask(const Subprocess& process, const Order& order, const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [&] { process.kill(); });
    try {
      process.channel().send(order);
      return process.channel().receive<Delivery>();
    } catch (const Channel::Closed&) {
      return std::nullopt;
    }
  }

  static std::string complaint_about(const Subprocess::Ending& ending, const Order& order) {
    if (ending.signal() == SIGPROF || ending.signal() == SIGALRM) {
      const double factor = ending.signal() == SIGPROF ? 1 : kWallSecondsPerCpuSecond;
      return fmt::format("the compiler took over {:.3g} s", factor * order.cpu_seconds);
    }
    return fmt::format("the compiler ended with {}{}", ending.text(),
                       ending.was_killed() ? "; memory may be short" : "");
  }

  std::string program_;
  double cpu_seconds_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Child>> idle_;
};

namespace {

class IsolatedCandidates final : public Candidates {
 public:
  IsolatedCandidates(std::shared_ptr<const Candidates> local, std::shared_ptr<Compilers::Pool> pool,
                     const Subject& subject, const Problem& problem)
      : local_(std::move(local)),
        pool_(std::move(pool)),
        order_{subject, problem.sizes, problem.target, problem.allow_atomics},
        signature_(ir::signature_of(problem.op)) {
    const double length = static_cast<double>(problem.op.statements.size()) / kStatementsInATimeLimit;
    order_.cpu_seconds = pool_->cpu_seconds() * std::max(length, 1.0);
  }

  std::vector<Config> ranked(int level, const SizePoint& point) const override { return local_->ranked(level, point); }
  std::vector<Config> neighbours(const Config& config, const SizePoint& point) const override {
    return local_->neighbours(config, point);
  }
  double estimate(const Config& config, const SizePoint& point) const override {
    return local_->estimate(config, point);
  }
  Config general() const override { return local_->general(); }
  std::vector<Config> for_views(const Config& config) const override { return local_->for_views(config); }
  Config complete(const Config& partial) const override { return local_->complete(partial); }

  Compiled compile(const Config& config, const std::stop_token& stop) const override {
    Order order = order_;
    order.config = config.text();
    Delivery delivery = pool_->fill(order, stop);
    if (!delivery.error.empty()) throw std::runtime_error(delivery.error);
    return {plan::parse_plan(delivery.kernel.plan_text, signature_), std::move(delivery.kernel.code),
            std::move(delivery.kernel.intermediates)};
  }

 private:
  std::shared_ptr<const Candidates> local_;
  std::shared_ptr<Compilers::Pool> pool_;
  Order order_;
  plan::Signature signature_;
};

}  // namespace

Compilers::Compilers(std::string program, double cpu_seconds)
    : pool_(std::make_shared<Pool>(std::move(program), cpu_seconds)) {}

CandidateSource Compilers::isolate(CandidateSource source, Subject subject) const {
  return [source = std::move(source), subject = std::move(subject), pool = pool_](const Problem& problem) {
    return std::make_shared<IsolatedCandidates>(source(problem), pool, subject, problem);
  };
}

}  // namespace tilewright::tuner
