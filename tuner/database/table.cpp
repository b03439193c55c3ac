#include "tuner/database/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace tilewright::tuner {
namespace {

Value value_of(const auto& cell) { return cell; }
Value value_of(const sqlite::Bytes& blob) { return fmt::format("({} bytes)", blob.bytes.size()); }

bool is_number(const Value& value) {
  return std::holds_alternative<int64_t>(value) || std::holds_alternative<double>(value);
}

std::string as_columns(const Table& table) {
  std::vector<std::vector<std::string>> lines = {table.columns};
  std::vector<size_t> widths;
  std::vector<bool> numeric(table.columns.size());
  for (const std::string& name : table.columns) widths.push_back(name.size());
  for (const std::vector<Value>& row : table.rows) {
    std::vector<std::string>& line = lines.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], line.emplace_back(display(row[i])).size());
      numeric[i] = numeric[i] || is_number(row[i]);
    }
  }
  std::string text;
  for (const std::vector<std::string>& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      text += fmt::format(fmt::runtime(numeric[i] ? "{:>{}}  " : "{:<{}}  "), line[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string as_json(const Table& table) {
  using Json = nlohmann::ordered_json;
  std::string text = "[";
  for (const std::vector<Value>& row : table.rows) {
    Json object = Json::object();
    for (size_t i = 0; i < row.size(); ++i) {
      Json& field = object[table.columns[i]];
      if (const auto* integer = std::get_if<int64_t>(&row[i])) field = *integer;
      if (const auto* real = std::get_if<double>(&row[i])) field = *real;
      if (const auto* string = std::get_if<std::string>(&row[i])) field = *string;
      if (const auto* truth = std::get_if<bool>(&row[i])) field = *truth;
    }
    text += (text.size() > 1 ? ",\n  " : "\n  ") + object.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  return text + (table.rows.empty() ? "]\n" : "\n]\n");
}

std::string csv_field(const Value& value) {
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{}", *real);
  const auto* string = std::get_if<std::string>(&value);
  if (!string) return display(value);
  // A spreadsheet would take it for a formula.
  std::string text = string->find_first_of("=+-@\t\r") == 0 ? "'" + *string : *string;
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string as_csv(const Table& table) {
  std::string text;
  const auto add_line = [&](const auto& values) {
    for (size_t i = 0; i < values.size(); ++i) text.append(i == 0 ? "" : ",").append(csv_field(values[i]));
    text += '\n';
  };
  add_line(table.columns);
  std::ranges::for_each(table.rows, add_line);
  return text;
}

}  // namespace

Table table_of(sqlite::Rows rows) {
  Table table{std::move(rows.columns)};
  for (const std::vector<sqlite::Cell>& cells : rows.rows) {
    std::vector<Value>& row = table.rows.emplace_back();
    for (const sqlite::Cell& cell : cells)
      row.push_back(std::visit([](const auto& held) { return value_of(held); }, cell));
  }
  return table;
}

Table table_of(sqlite::Statement statement) { return table_of(sqlite::rows_of(std::move(statement))); }

std::string display(const Value& value) {
  if (const auto* truth = std::get_if<bool>(&value)) return *truth ? "true" : "false";
  if (const auto* integer = std::get_if<int64_t>(&value)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&value)) {
    const double size = std::abs(*real);
    return size > 0 && size < 0.1 ? fmt::format("{:.3g}", *real) : fmt::format("{:.{}f}", *real, size < 1000 ? 2 : 0);
  }
  std::string text = std::holds_alternative<std::string>(value) ? std::get<std::string>(value) : "";
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

std::string format_table(const Table& table, const std::string& format) {
  if (format == "json") return as_json(table);
  return format == "csv" ? as_csv(table) : as_columns(table);
}

}  // namespace tilewright::tuner
