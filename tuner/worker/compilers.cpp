#include "tuner/worker/compilers.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <mutex>

#include "compiler/ir/signature.h"
#include "runtime/plan/text.h"
#include "tuner/measure/time_limit.h"
#include "tuner/worker/subprocess.h"

namespace tilewright::tuner {
namespace {

// Waiting takes no CPU time, and neither does a child such as ptxas.
constexpr double kWallSecondsPerCpuSecond = 10;

struct Order {
  Subject subject;
  std::vector<SizeRange> sizes;
  Target target;
  bool allow_atomics = false;
  std::string config;
  double cpu_seconds = 0;
};

struct Delivery {
  KernelCode kernel;
  std::string error;
};

auto fields(Order& o) { return std::tie(o.subject, o.sizes, o.target, o.allow_atomics, o.config, o.cpu_seconds); }
auto fields(Delivery& d) { return std::tie(d.kernel, d.error); }

void remove_folder(const std::string& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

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
  ~Folder() { remove_folder(path); }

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

  Delivery fill(Order order, const std::stop_token& stop) {
    order.cpu_seconds = cpu_seconds_;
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
      return {{}, complaint_about(ending)};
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

  std::string complaint_about(const Subprocess::Ending& ending) const {
    if (ending.signal() == SIGPROF || ending.signal() == SIGALRM) {
      const double factor = ending.signal() == SIGPROF ? 1 : kWallSecondsPerCpuSecond;
      return fmt::format("the compiler took over {:.3g} s", factor * cpu_seconds_);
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
        signature_(ir::signature_of(problem.op)) {}

  std::vector<Config> ranked(int level, const SizePoint& point) const override { return local_->ranked(level, point); }
  std::vector<Config> neighbours(const Config& config, const SizePoint& point) const override {
    return local_->neighbours(config, point);
  }
  double estimate(const Config& config, const SizePoint& point) const override {
    return local_->estimate(config, point);
  }
  Config general() const override { return local_->general(); }
  Config complete(const Config& partial) const override { return local_->complete(partial); }

  Compiled compile(const Config& config, const std::stop_token& stop) const override {
    Order order = order_;
    order.config = config.text();
    Delivery delivery = pool_->fill(std::move(order), stop);
    if (!delivery.error.empty()) throw std::runtime_error(delivery.error);
    return {plan::parse_plan(delivery.kernel.plan_text, signature_), std::move(delivery.kernel.code)};
  }

 private:
  std::shared_ptr<const Candidates> local_;
  std::shared_ptr<Compilers::Pool> pool_;
  Order order_;
  plan::Signature signature_;
};

class CompileServer {
 public:
  explicit CompileServer(const CandidateSource& source) : source_(source) {}

  Delivery fill(Order order) {
    const TimeLimit wall_limit(kWallSecondsPerCpuSecond * order.cpu_seconds);
    const TimeLimit cpu_limit(order.cpu_seconds, ITIMER_PROF);
    try {
      const Config config = Config::parse(std::exchange(order.config, ""));
      Compiled compiled = candidates_for(order).compile(config, {});
      return {{plan::to_text(compiled.plan), std::move(compiled.code)}, ""};
    } catch (const std::exception& error) {
      return {{}, *error.what() ? error.what() : kNoMessage};
    } catch (...) {  // Halide's exceptions have no standard base.
      return {{}, kNoMessage};
    }
  }

 private:
  static constexpr const char* kNoMessage = "the compiler failed without a message";

  const Candidates& candidates_for(const Order& order) {
    if (std::string key = Channel::encode(order); key != last_key_) {
      const ir::Operator op = load_operator(order.subject.source, parse_type_bindings(order.subject.types));
      last_ = source_({op, order.sizes, order.target, order.allow_atomics});
      last_key_ = std::move(key);
    }
    return *last_;
  }

  const CandidateSource& source_;
  std::string last_key_;
  std::shared_ptr<const Candidates> last_;
};

}  // namespace

Compilers::Compilers(std::string program, double cpu_seconds)
    : pool_(std::make_shared<Pool>(std::move(program), cpu_seconds)) {}

CandidateSource Compilers::isolate(CandidateSource source, Subject subject) const {
  return [source = std::move(source), subject = std::move(subject), pool = pool_](const Problem& problem) {
    return std::make_shared<IsolatedCandidates>(source(problem), pool, subject, problem);
  };
}

void serve_compiler(const CandidateSource& source, const std::string& scratch_folder) {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  for (int signal : {SIGALRM, SIGPROF}) std::signal(signal, SIG_DFL);
  setenv("TMPDIR", scratch_folder.c_str(), 1);
  CompileServer server(source);
  try {
    for (const Channel channel(STDIN_FILENO);;) channel.send(server.fill(channel.receive<Order>()));
  } catch (const Channel::Closed&) {
    rmdir(scratch_folder.c_str());
    _exit(0);
  }
}

}  // namespace tilewright::tuner
