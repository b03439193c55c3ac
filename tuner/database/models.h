// Models in the database. Each is a tuning of its operator whose one kernel is the model's text, so that it is merged,
// exported and made stale as any tuning is. Its pieces are operators of their own.
#pragma once

#include "runtime/plan/model.h"
#include "tuner/database/store.h"

namespace tilewright::tuner {

// In place of a timing method.
inline constexpr const char* kModelMethod = "pieces";

// Makes `model` the latest tuning of the problem, and returns that tuning. It needs no device, and its pieces may be
// tuned or merged in later: it runs on any device that has winners for them all.
RowId store_model(Store& store, const OperatorSource& source, const Problem& problem, const plan::Model& model);

// Nothing where the tuning is not a model's. Throws where it is damaged.
std::optional<plan::Model> read_model(const sqlite::Connection& database, RowId tuning);

// A SELECT of `model` and `piece`: the name of each model in force in the database `schema`, with each of its pieces'.
std::string pieces_sql(std::string_view schema = "");
// `plan::is_piece_name` of an SQL expression.
std::string is_piece_sql(std::string_view name);

}  // namespace tilewright::tuner
