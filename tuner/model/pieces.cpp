#include "tuner/model/pieces.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "compiler/error.h"
#include "compiler/one_plan.h"
#include "tuner/common/text.h"
#include "tuner/input/tensors.h"

namespace tilewright::tuner {
namespace {

// The items of `--in` or `--bounds` that concern the piece, under its own names.
std::vector<std::string> items_for(const model::Piece& piece, const ir::Operator& op, const Job& model,
                                   const std::vector<std::string>& items) {
  std::vector<std::string> own;
  for (const std::string& item : items) {
    const auto [name, value] = parse_assignment(item, "--in", "x=x.npy");
    const int origin = input_named(model.problem.op, name, "--in");
    for (size_t i = 0; i < piece.origins.size(); ++i) {
      if (piece.origins[i] == origin && op.tensors[i].role != ir::Role::Output)
        own.push_back(op.tensors[i].name + "=" + value);
    }
  }
  return own;
}

// The caller chooses the strides of inputs and outputs. Weights, state and temporaries are dense.
bool meets_callers_layouts(const model::Piece& piece, const plan::Model& model) {
  const auto is_callers = [&](const plan::Value& value) {
    if (value.kind != plan::Value::Kind::Parameter) return false;
    const plan::Parameter& parameter = model.signature.parameters[value.index];
    return parameter.role == plan::Role::Input || parameter.role == plan::Role::Output;
  };
  return std::ranges::any_of(model.calls, [&](const plan::PieceCall& call) {
    return call.piece == piece.name && std::ranges::any_of(call.arguments, is_callers);
  });
}

Job job_of_piece(const model::Piece& piece, const Job& model) {
  Job job{.subject = {{{piece.name + ".tw", piece.text}, piece.name}}, .compiler = model.compiler};
  job.problem = {job.subject.load(), piece.sizes, model.problem.target, model.problem.allow_atomics};
  const ir::Operator& op = job.problem.op;

  Settings settings = model.settings;
  for (const char* name : {"op", "shape", "type", "cut", "budget", "bounds"}) settings.erase(name);
  if (settings.contains("method")) settings["method"] = {text_of(model.method)};
  settings["in"] = items_for(piece, op, model, model.subject.inputs);
  const std::vector<std::string_view> bounds = split(model.subject.bounds, ',');
  if (auto own = items_for(piece, op, model, {bounds.begin(), bounds.end()}); !own.empty()) settings["bounds"] = own;
  return with_settings(with_inputs(job, settings), settings).front();
}

}  // namespace

bool is_to_be_cut(const ir::Operator& op, const Settings& settings) {
  return !plan::is_piece_name(op.name) && (is_model(op) || joined(settings, "cut") == "true");
}

void add_pieces(const Job& model, const model::Cut& cut, std::vector<PieceJob>& pieces) {
  if (model.settings.contains("config")) {
    throw UserError(fmt::format("--config: {} is cut into pieces, each with knobs of its own; leave it out",
                                model.problem.op.name));
  }
  const std::string file = std::filesystem::path(model.subject.source.source.path).filename();
  for (const model::Piece& piece : cut.pieces) {
    Job job = job_of_piece(piece, model);
    const auto is_same = [&, title = job.title()](const PieceJob& other) {
      return other.job.problem.op.name == piece.name && other.job.title() == title && other.job.method == job.method &&
             other.job.problem.target.name() == job.problem.target.name();
    };
    auto found = std::ranges::find_if(pieces, is_same);
    if (found == pieces.end()) {
      job.wants_any_layout = false;
      const std::set<int> lines(piece.lines.begin(), piece.lines.end());
      found = pieces.insert(found, {std::move(job), 0, fmt::format("{}:{}", file, runs_text(lines))});
    }
    found->calls += piece.prepares ? 0 : piece.calls;
    found->job.wants_any_layout |=
        joined(model.settings, "contiguous") != "true" && meets_callers_layouts(piece, cut.model);
  }
}

}  // namespace tilewright::tuner
