#include "runtime/model/loaded_model.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "runtime/error.h"

namespace tilewright::runtime {

LoadedModel::LoadedModel(const Database& database, plan::Model model, const StoredInterval& interval, Device& device,
                         const DispatchPolicy& policy)
    : model_(std::move(model)), interval_(interval) {
  for (const plan::PieceCall& call : model_.calls) {
    Piece& piece = pieces_[call.piece];
    if (!piece.table) {
      std::vector<StoredOperator> stored = database.read_operators(call.piece);
      if (!stored.empty()) piece.stored = std::move(stored.front());
      piece.table = std::make_unique<DispatchTable>(database, piece.stored, device, policy);
    }
    if (piece.table->is_empty()) {
      objection_ = concat(place_of(pieces_of_calls_.size()), ": the piece ", call.piece, " is not tuned on ",
                          device.info().model, "; run `tilewright tune` for the model, or merge all its shards");
      if (!piece.stored.tunings.empty()) objection_ += concat(". It is tuned on ", piece.stored.tunings[0].model);
      return;
    }
    validate(model_, call, piece.stored.signature);
    pieces_of_calls_.push_back(&piece);
  }
  std::vector<int> calls(model_.calls.size());
  std::iota(calls.begin(), calls.end(), 0);
  whole_ = std::make_unique<Sequence>(*this, calls, std::vector<void*>(model_.temporaries.size()));
}

size_t LoadedModel::load_all() const {
  size_t kernels = 0;
  for (const auto& [name, piece] : pieces_) kernels += piece.table->load_all();
  return kernels;
}

std::string LoadedModel::place_of(size_t call) const {
  const std::vector<int>& lines = model_.calls[call].lines;
  return lines.empty() ? model_.signature.name : concat(model_.signature.name, ", line ", lines.front());
}

const std::string& LoadedModel::name_of(plan::Value value) const {
  return value.kind == plan::Value::Kind::Parameter ? model_.signature.parameters[value.index].name
                                                    : model_.temporaries[value.index].name;
}

std::string LoadedModel::describe(size_t call) const {
  const plan::Signature& piece = piece_of(call).stored.signature;
  std::string arguments;
  for (size_t i = 0; i < piece.parameters.size(); ++i) {
    add_to_list(arguments, concat(piece.parameters[i].name, " = ", name_of(model_.calls[call].arguments[i])));
  }
  return concat(place_of(call), ", in a piece (", arguments, ")");
}

const char* LoadedModel::translate(size_t call, const char* precondition) const {
  const std::scoped_lock lock(translating_);
  for (const Translation& known : translations_) {
    if (known.call == call && known.precondition == precondition) return known.text.c_str();
  }
  const std::vector<plan::Parameter>& parameters = piece_of(call).stored.signature.parameters;
  std::string text;
  for (std::string_view rest = precondition; !rest.empty();) {
    const auto end = std::ranges::find_if(rest, [](unsigned char c) { return !std::isalnum(c) && c != '_'; });
    std::string_view word = rest.substr(0, std::max<size_t>(end - rest.begin(), 1));
    rest.remove_prefix(word.size());
    const size_t parameter = std::ranges::find(parameters, word, &plan::Parameter::name) - parameters.begin();
    if (parameter < parameters.size()) word = name_of(model_.calls[call].arguments[parameter]);
    text += word;
  }
  return translations_.emplace_back(Translation{call, precondition, concat(text, " (", place_of(call), ")")})
      .text.c_str();
}

}  // namespace tilewright::runtime
