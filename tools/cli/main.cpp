// The command line of `tilewright`: which commands there are, and what each takes.
#include "tools/cli/commands.h"
#include "tools/cli/options.h"
#include "tuner/common/failure.h"
#include "tuner/worker/serve_compiler.h"

namespace tilewright::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.fallthrough()->require_subcommand(1);
    add_common_options(app_);
    add_compiler_commands();
    add_tune();
    add_run_and_bench();
    add_database_commands();
  }

  void execute(int argc, char** argv) {
    if (parse(app_, argc, argv)) chosen_(arguments_);
  }

 private:
  using Action = void (*)(const Arguments&);

  CLI::App& add_command(CLI::App& parent, const char* name, Action action, const char* help) {
    return *parent.add_subcommand(name, help)->callback([this, action] { chosen_ = action; });
  }

  CLI::Option* add_operator(CLI::App& command, const char* help) {
    return command.add_option_function<std::string>(
        "OP", [this](const std::string& op) { arguments_.settings["op"] = {op}; }, help);
  }

  CLI::App& add_operator_command(const char* name, Action action, const char* help,
                                 std::initializer_list<const char*> settings) {
    CLI::App& command = add_command(app_, name, action, help);
    add_operator(command,
                 "A built-in name, FILE.tw or FILE.tw:NAME, and with --db a stored name; .grad may follow a name")
        ->required();
    for (const char* setting : {"shape", "type", "target"}) add_setting(command, arguments_.settings, setting);
    for (const char* setting : settings) add_setting(command, arguments_.settings, setting);
    return command;
  }

  CLI::Option* add_database(CLI::App& command) {
    return command.add_option("--db", arguments_.databases.front(), "The database (default tilewright.db)")
        ->each([this](const std::string& /*path*/) { arguments_.names_database = true; });
  }

  void add_dispatch_options(CLI::App& command) {
    command.add_option("--weights", arguments_.weights, "Inputs by name: a safetensors file, its index or its folder")
        ->allow_extra_args(false);
    add_devices(command, arguments_.devices);
    command.add_flag("--allow-untuned", arguments_.allow_untuned, "Outside the tuned sizes, use the stored fallback");
    command.add_flag("--allow-sibling", arguments_.allow_sibling, "Use the winners of another model of this target");
  }

  void add_compiler_commands() {
    CLI::App& checking = add_command(app_, "check", check, "Check the operators of a file");
    checking.add_option("FILE", arguments_.words, "A .tw file; with --format or --type, an operator as `run` names it")
        ->required();
    add_setting(checking, arguments_.settings, "type");
    checking.add_option("--format", arguments_.format, "List the operators' parameters, in this way")
        ->check(CLI::IsMember({"table", "json", "csv"}));

    add_format(
        add_operator_command("space", space, "List an operator's candidates", {"space", "config", "allow-atomics"}),
        arguments_.format);

    CLI::App& compiling =
        add_operator_command("compile", compile, "Show one variant at one stage", {"config", "allow-atomics"});
    compiling.add_option("--emit", arguments_.emit, "The stage")
        ->required()
        ->check(CLI::IsMember({"ir", "tiles", "stmt", "llvm", "ptx", "cubin"}));
    compiling.add_option("-o,--output", arguments_.output, "The file to write, in place of standard output");

    CLI::App& explaining =
        add_operator_command("explain", explain, "Show each launch, and what keeps it from being faster",
                             {"config", "allow-atomics", "cut"});
    add_database(explaining)
        ->description("Explain the winner in this database")
        ->excludes("--config")
        ->excludes("--cut")
        ->excludes("--allow-atomics");
    add_format(explaining, arguments_.format);
  }

  void add_tune() {
    CLI::App& command = add_command(app_, "tune", tune, "Find the fastest kernels and store them");
    add_operator(command, "A built-in name, FILE.tw, FILE.tw:NAME, or a list of jobs in FILE.toml")->required();
    for (const tuner::SettingInfo& setting : tuner::known_settings())
      add_setting(command, arguments_.settings, setting.name);
    add_database(command);
    add_devices(command, arguments_.devices);
    add_format(command, arguments_.format);
    command.add_option("-j,--threads", arguments_.compile_threads, "Threads that compile (default: every core)")
        ->check(CLI::Range(1, 1024));
    CLI::Option* compile_only = command.add_flag("--compile-only", arguments_.compile_only,
                                                 "Store candidates for tilewright-measure; needs no GPU");
    CLI::Option* ray =
        command.add_option("--ray", arguments_.ray, "Run on the Ray cluster at this address")->excludes(compile_only);
    command.add_option("--limit", arguments_.limit, "With either of those two: candidates for each point (default 64)")
        ->check(CLI::PositiveNumber);
    command
        .add_option("--gpu-model", arguments_.gpu_model,
                    "The GPUs that measure: 'NVIDIA H100 PCIe', or Ray's H100 (default: the commonest)")
        ->needs(ray);
    command.add_option("--shard", arguments_.shard, "Do only part I of N of the work, counting from 0: 2/8");
  }

  void add_run_and_bench() {
    CLI::App& running = add_operator_command("run", run, "Run the stored winner on .npy files", {"in"});
    running.add_option("--out", arguments_.outputs, "An output: y=y.npy")->allow_extra_args(false);
    add_database(running);
    add_dispatch_options(running);
    CLI::Option* reference =
        running.add_flag("--reference", arguments_.reference, "Compute in f64 by the interpreter, with no tuning");
    for (const char* other : {"--target", "--devices", "--allow-untuned", "--allow-sibling"})
      reference->excludes(other);

    CLI::App& timing =
        add_operator_command("bench", bench, "Time the stored winner", {"in", "bounds", "method", "prefetch-const"});
    timing.add_option("--db", arguments_.databases, "The database; the winners of several are timed in turns")
        ->allow_extra_args(false);
    timing.add_flag("--no-overlap", arguments_.no_overlap, "Start no launch before the one before it has ended");
    timing.add_option("--turns", arguments_.turns, "Turns of three samples each (default 5)")
        ->check(CLI::Range(1, 1000));
    add_dispatch_options(timing);
    add_format(timing, arguments_.format);
  }

  void add_database_commands() {
    CLI::App& db = *app_.add_subcommand("db", "Query and maintain a database")->require_subcommand(1);
    add_database(db);
    add_format(db, arguments_.format);
    const auto add_listing = [&](const char* name, Action action, const char* help) -> CLI::App& {
      CLI::App& command = add_command(db, name, action, help);
      add_operator(command, "Only this operator");
      return command;
    };
    add_listing("list", db_list, "What has been tuned");
    add_listing("best", db_best, "The winner of each dispatch interval");
    add_setting(add_listing("show", db_show, "Each winner, explained, with its runners-up"), arguments_.settings,
                "shape");
    add_listing("trials", db_trials, "Every trial, and every failure");
    add_command(db, "sql", db_sql, "Run a query that only reads")
        .add_option("QUERY", arguments_.words)
        ->required()
        ->expected(1);
    add_command(db, "merge", db_merge, "Add other databases to --db").add_option("FILE", arguments_.words)->required();
    add_command(db, "export", db_export, "Write the winners alone, for shipping")
        .add_option("-o,--output,FILE", arguments_.output, "The new database")
        ->required();
    add_command(db, "prune", db_prune, "Drop the code of the losers");

    CLI::App& reporting = add_command(app_, "report", report, "Write an HTML page with plots");
    add_database(reporting);
    reporting.add_option("-o,--output", arguments_.output, "The file to write, in place of standard output");
  }

  CLI::App app_{"Compiles and tunes GPU kernels ahead of time.", "tilewright"};
  Arguments arguments_;
  Action chosen_ = nullptr;
};

}  // namespace

void warn_if_idle(bool is_given, std::string_view flag, std::string_view here) {
  if (is_given) spdlog::warn("{} has no effect {}", flag, here);
}

}  // namespace tilewright::cli

int main(int argc, char** argv) {
  return tilewright::tuner::run_program([&] {
    if (argc == 3 && argv[1] == tilewright::tuner::kServeCompiler) tilewright::cli::serve_compiler(argv[2]);
    tilewright::cli::CommandLine().execute(argc, argv);
    return 0;
  });
}
