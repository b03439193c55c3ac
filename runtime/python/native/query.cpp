#include "runtime/python/native/query.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "runtime/error.h"
#include "runtime/store/query.h"

namespace tilewright::python {
namespace {

namespace nb = nanobind;

sqlite::Cell cell_of(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (int64_t integer = 0; PyIndex_Check(value.ptr()) && nb::try_cast(nb::int_(value), integer)) return integer;
  if (nb::isinstance<nb::bytes>(value) || nb::isinstance<nb::bytearray>(value) || PyMemoryView_Check(value.ptr())) {
    const nb::bytes bytes(value);
    return sqlite::Bytes{{bytes.c_str(), bytes.size()}};
  }
  runtime::fail(runtime::Status::InvalidArgument,
                "a query's parameter must be None, text, bytes or a 64-bit number, not ", nb::repr(value).c_str());
}

sqlite::Parameters parameters_of(nb::handle given) {
  if (nb::isinstance<nb::dict>(given)) {
    std::map<std::string, sqlite::Cell> named;
    for (const auto [name, value] : nb::borrow<nb::dict>(given)) named[nb::str(name).c_str()] = cell_of(value);
    return named;
  }
  std::vector<sqlite::Cell> positional;
  for (const nb::handle value : given) positional.push_back(cell_of(value));
  return positional;
}

struct ToPython {
  nb::object operator()(std::monostate /*null*/) const { return nb::none(); }
  nb::object operator()(int64_t integer) const { return nb::int_(integer); }
  nb::object operator()(double real) const { return nb::float_(real); }
  nb::object operator()(const sqlite::Bytes& blob) const { return nb::bytes(blob.bytes.data(), blob.bytes.size()); }
  nb::object operator()(const std::string& text) const {
    return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
  }
};

}  // namespace

nb::tuple query(const nb::bytes& path, const nb::str& sql, nb::handle parameters) {
  const std::string file(path.c_str(), path.size());
  const auto statement = nb::cast<std::string>(sql);
  const sqlite::Parameters values = parameters_of(parameters);
  const sqlite::Rows found = [&] {
    const nb::gil_scoped_release released;
    return run_users_query(sqlite::Connection(file, sqlite::Connection::Access::ReadOnly), statement, values);
  }();

  nb::list rows;
  for (const std::vector<sqlite::Cell>& cells : found.rows) {
    nb::list row;
    for (const sqlite::Cell& cell : cells) row.append(std::visit(ToPython{}, cell));
    rows.append(row);
  }
  return nb::make_tuple(found.columns, rows);
}

}  // namespace tilewright::python
