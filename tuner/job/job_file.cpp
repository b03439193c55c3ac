#include "tuner/job/job_file.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>

#include "compiler/error.h"
#include "tuner/common/text.h"
#include "tuner/input/files.h"
#include "tuner/input/inputs.h"
#include "tuner/input/shape.h"

namespace tilewright::tuner {
namespace {

constexpr size_t kMaxFileBytes = 4 << 20;
constexpr size_t kMaxDotsInALine = 1000;  // The parser recurses once for each dot of a key.

// Finds the mistakes that show without the rest of the job.
void check_by_itself(const std::string& name, const std::vector<std::string>& values) {
  with_settings({}, {{name, values}});
  for (const std::string& value : values) {
    if (name == "op") find_operator(value);
    if (name == "shape") parse_shape(value);
    if (name == "bounds") parse_bounds(value);
    if (name == "type") parse_type_bindings(value);
    if (name == "target" && !value.empty()) Target::parse(value);
    if (name == "in") parse_assignment(value, "--in", "x=x.npy");
  }
}

class JobFile {
 public:
  explicit JobFile(std::string path) : path_(std::move(path)) {}

  toml::table parse() const {
    std::string text(kMaxFileBytes + 1, '\0');
    text.resize(open_input(path_).read(text.data(), static_cast<std::streamsize>(text.size())).gcount());
    if (text.size() > kMaxFileBytes) throw UserError(fmt::format("{}: the limit is {} bytes", path_, kMaxFileBytes));
    for (std::string_view line : split(text, '\n')) {
      if (std::ranges::count(line, '.') <= kMaxDotsInALine) continue;
      throw UserError(fmt::format("{}: a line has more dots than the limit, {}; break it up", path_, kMaxDotsInALine));
    }
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      fail(error.source(), error.description());
    }
  }

  Settings settings_of(const toml::table& table, Settings inherited, bool is_top) const {
    for (const auto& [key, node] : table) {
      std::string name(key.str());
      std::ranges::replace(name, '_', '-');
      if (is_top && name == "job") continue;
      const auto known = std::ranges::find(known_settings(), name, &SettingInfo::name);
      if (name != "op" && known == known_settings().end()) {
        std::string names;
        for (const SettingInfo& setting : known_settings()) names += std::string(", ") + setting.name;
        fail(key.source(), fmt::format("there is no setting '{}'; choose from op{}", key.str(), names));
      }
      const auto kind = name == "op" ? SettingInfo::Kind::Single : known->kind;
      if (kind == SettingInfo::Kind::Flag && !node.is_boolean()) fail(node.source(), name + " takes true or false");
      inherited[name] = kind == SettingInfo::Kind::Repeated ? list_of(name, node) : std::vector{scalar_text(node)};
      try {
        for (std::string& value : inherited[name]) resolve_path(name, value);
        check_by_itself(name, inherited[name]);
      } catch (const UserError& error) {
        fail(node.source(), error.what());
      }
    }
    return inherited;
  }

  [[noreturn]] void fail(const toml::source_region& place, std::string_view message) const {
    throw UserError(fmt::format("{}:{}:{}: {}", path_, place.begin.line, place.begin.column, message));
  }

 private:
  // Files are named from the job file's folder.
  void resolve_path(const std::string& name, std::string& value) const {
    const std::filesystem::path folder = std::filesystem::path(path_).parent_path();
    if (name == "op" && value.find(".tw") != std::string::npos) value = folder / value;
    if (name != "in") return;
    const auto [tensor, file] = parse_assignment(value, "in", "x=x.npy");
    if (file.ends_with(".npy")) value = tensor + "=" + (folder / file).string();
  }

  std::string scalar_text(const toml::node& node) const {
    if (const auto* text = node.as_string()) return text->get();
    if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
    if (const auto* real = node.as_floating_point()) return fmt::to_string(real->get());
    if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
    fail(node.source(), "expected one string or number here");
  }

  // `{m = "1..8", k = 64}` stands for "m=1..8,k=64".
  std::vector<std::string> list_of(const std::string& name, const toml::node& node) const {
    std::vector<std::string> items;
    if (const auto* array = node.as_array()) {
      if (array->empty()) fail(node.source(), "the list is empty; fill it, or leave it out");
      for (const toml::node& element : *array) std::ranges::move(list_of(name, element), std::back_inserter(items));
      return items;
    }
    const auto* table = node.as_table();
    if (!table) return {scalar_text(node)};
    for (const auto& [key, value] : *table) items.push_back(fmt::format("{}={}", key.str(), scalar_text(value)));
    return name == "in" ? items : std::vector{fmt::to_string(fmt::join(items, ","))};
  }

  std::string path_;
};

// A job for each of the listed shapes with each of the listed types.
void add_jobs(Settings settings, const std::vector<int>& devices, std::vector<Job>& jobs) {
  const auto each = [&](const char* name) {
    return settings.contains(name) ? settings[name] : std::vector{std::string()};
  };
  const std::vector<std::string> shapes = each("shape");
  for (const std::string& types : each("type")) {
    for (const std::string& shape : shapes) {
      settings["type"] = {types};
      settings["shape"] = {shape};
      std::ranges::move(with_settings(job_for_problem(settings, devices), settings), std::back_inserter(jobs));
    }
  }
}

}  // namespace

std::vector<Job> read_job_file(const std::string& path, const Settings& overrides, const std::vector<int>& devices) {
  for (const auto& [name, values] : overrides) check_by_itself(name, values);
  const JobFile file(path);
  const toml::table top = file.parse();
  const Settings defaults = file.settings_of(top, {}, true);
  const toml::array* entries = top["job"].as_array();
  if (!entries || !entries->is_array_of_tables()) {
    throw UserError(fmt::format("{}: it lists no job; start each with a line [[job]], then op and shape", path));
  }
  std::vector<Job> jobs;
  for (const toml::node& entry : *entries) {
    Settings settings = file.settings_of(*entry.as_table(), defaults, false);
    if (!settings.contains("op"))
      file.fail(entry.source(), "this job has no operator; add a line like op = \"matmul\"");
    try {
      for (const auto& [name, values] : overrides) settings[name] = values;
      add_jobs(std::move(settings), devices, jobs);
    } catch (const UserError& error) {
      file.fail(entry.source(), error.what());
    }
  }
  return jobs;
}

}  // namespace tilewright::tuner
