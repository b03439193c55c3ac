#include "runtime/store/sqlite.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "runtime/error.h"

namespace tilewright::sqlite {
namespace {

using runtime::fail;
using runtime::Status;

constexpr int kLockWaitMilliseconds = 60'000;

std::string uri_of(const std::string& path) {
  std::string uri = path.starts_with('/') ? "file://" : "file:./";
  for (const char c : path) uri += c == '%' ? "%25" : c == '?' ? "%3f" : c == '#' ? "%23" : std::string(1, c);
  return uri;
}

bool has_content(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && status.st_size > 0;
}

bool has_log(const std::string& path) { return has_content(path + "-wal") || has_content(path + "-journal"); }

void check_path(const std::string& path, bool must_exist) {
  struct stat status = {};
  if (stat(path.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) fail(Status::InvalidArgument, path, " is not a file; name a database file");
  } else if (errno != ENOENT) {
    fail(Status::Io, "cannot open ", path, ": ", std::strerror(errno));
  } else if (must_exist) {
    fail(Status::NotFound, "there is no database at ", path, "; `tilewright tune --db` makes one");
  }
}

int begin_reading(sqlite3* connection) {
  return sqlite3_exec(connection, "PRAGMA schema_version", nullptr, nullptr, nullptr);
}

bool has_stale_journal(sqlite3* connection) { return sqlite3_extended_errcode(connection) == SQLITE_READONLY_ROLLBACK; }

// SQLite binds NULL for a null pointer, which an empty view may have.
const char* bytes_of(std::string_view view) { return view.empty() ? "" : view.data(); }

}  // namespace

Statement::Statement(const Connection& connection, std::string_view sql)
    : connection_(&connection), statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* prepared = nullptr;
  connection.check(sqlite3_prepare_v2(connection.handle(), bytes_of(sql), sql.size(), &prepared, nullptr));
  statement_.reset(prepared);
}

bool Statement::step() {
  const int code = sqlite3_step(handle());
  if (code != SQLITE_ROW && code != SQLITE_DONE) connection_->check(code);
  return code == SQLITE_ROW;
}

void Statement::reset() { sqlite3_reset(handle()); }

bool Statement::is_null(int column) const { return sqlite3_column_type(handle(), column) == SQLITE_NULL; }

int64_t Statement::integer(int column) const { return sqlite3_column_int64(handle(), column); }

double Statement::real(int column) const { return sqlite3_column_double(handle(), column); }

std::string Statement::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(handle(), column));
  // An empty value is null too; only the error code tells it from one that there was no memory for.
  if (!bytes && sqlite3_errcode(connection_->handle()) == SQLITE_NOMEM) connection_->check(SQLITE_NOMEM);
  return bytes ? std::string(bytes, sqlite3_column_bytes(handle(), column)) : std::string();
}

void Statement::bind_at(int index, std::nullopt_t) { connection_->check(sqlite3_bind_null(handle(), index)); }

void Statement::bind_at(int index, double value) { connection_->check(sqlite3_bind_double(handle(), index, value)); }

void Statement::bind_at(int index, std::string_view text) {
  connection_->check(sqlite3_bind_text64(handle(), index, bytes_of(text), text.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Statement::bind_at(int index, Blob blob) {
  connection_->check(sqlite3_bind_blob64(handle(), index, bytes_of(blob.bytes), blob.bytes.size(), SQLITE_TRANSIENT));
}

void Statement::bind_integer(int index, int64_t value) {
  connection_->check(sqlite3_bind_int64(handle(), index, value));
}

Connection::Connection(const std::string& path, Access access) : name_(path), connection_(nullptr, sqlite3_close_v2) {
  check_path(path, access != Access::Create);
  if (access == Access::ReadOnly) {
    open_for_reading(path);
  } else {
    open(uri_of(path), SQLITE_OPEN_READWRITE | (access == Access::Create ? SQLITE_OPEN_CREATE : 0));
  }
}

std::optional<Connection::FileState> Connection::state_of(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileState{status.st_ino, status.st_size, status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec};
}

void Connection::open_for_reading(const std::string& path) {
  const std::optional<FileState> state = state_of(path);
  constexpr int kReadOnly = SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX;
  open(uri_of(path), kReadOnly);
  int code = begin_reading(handle());
  // A writer that was cut off leaves a journal, which only a connection that may write can roll back.
  if (has_stale_journal(handle())) {
    begin_reading(Connection(path, Access::ReadWrite).handle());
    code = begin_reading(handle());
  }
  // Reading in write-ahead mode needs a side file. Where none can be made and no log waits, the file is all there is.
  const bool needs_to_write = code == SQLITE_READONLY || code == SQLITE_CANTOPEN;
  if (needs_to_write && !has_log(path)) {
    open(uri_of(path) + "?immutable=1", kReadOnly);
    unlocked_file_ = state;
  } else {
    check(code);
    unlocked_file_.reset();
  }
}

bool Connection::reopen_if_changed() {
  if (!unlocked_file_) return false;
  const std::string path = sqlite3_db_filename(handle(), "main");
  const std::optional<FileState> state = state_of(path);
  // Where another file has taken its name, no writer can reach the one that is open.
  if (!state || state->inode != unlocked_file_->inode || (state == unlocked_file_ && !has_log(path))) return false;
  open_for_reading(path);
  return true;
}

Connection::Connection(const void* image, size_t bytes)
    : name_("the database in memory"), connection_(nullptr, sqlite3_close_v2) {
  open(":memory:", SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX);
  auto* data = static_cast<unsigned char*>(const_cast<void*>(image));
  unsigned flags = SQLITE_DESERIALIZE_READONLY;
  // SQLite refuses an image whose header says write-ahead mode, so it gets a copy that says otherwise.
  constexpr size_t kWriteVersion = 18;
  constexpr size_t kReadVersion = 19;
  if (bytes > kReadVersion && data[kReadVersion] == 2) {
    data = static_cast<unsigned char*>(sqlite3_malloc64(bytes));
    if (!data) throw std::bad_alloc();
    std::memcpy(data, image, bytes);
    data[kWriteVersion] = data[kReadVersion] = 1;
    flags |= SQLITE_DESERIALIZE_FREEONCLOSE;
  }
  check(sqlite3_deserialize(handle(), "main", data, bytes, bytes, flags));
}

void Connection::open(const std::string& uri, int flags) {
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(uri.c_str(), &opened, flags | SQLITE_OPEN_URI, nullptr);
  connection_.reset(opened);
  uri_ = uri;
  check(code);
  sqlite3_busy_timeout(opened, kLockWaitMilliseconds);
}

void Connection::execute_script(const std::string& sql) const {
  check(sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr));
}

int64_t Connection::last_insert_id() const { return sqlite3_last_insert_rowid(handle()); }

int64_t Connection::changed_rows() const { return sqlite3_changes(handle()); }

void Connection::check(int code) const {
  if (code == SQLITE_OK) return;
  const char* cause = handle() ? sqlite3_errmsg(handle()) : sqlite3_errstr(code);
  if (has_stale_journal(handle())) {
    fail(Status::Io, name_, ": a writer was cut off and left a journal; open it once with the right to write it");
  }
  switch (code & 0xff) {
    case SQLITE_NOTADB: fail(Status::Damaged, name_, " is not a SQLite database; name one that `tilewright tune` made");
    case SQLITE_CORRUPT:
      fail(Status::Damaged, name_, " is damaged or truncated (", cause, "); restore it, or tune into a new file");
    case SQLITE_NOMEM: fail(Status::OutOfMemory, name_, ": ", cause);
    case SQLITE_FULL: fail(Status::Io, name_, ": the disk is full; what was committed is safe");
    case SQLITE_BUSY: fail(Status::Io, name_, ": another process has kept it locked; try again");
    case SQLITE_CANTOPEN: fail(Status::Io, "cannot open ", name_, ": ", std::strerror(sqlite3_system_errno(handle())));
    case SQLITE_IOERR: {
      const int reason = sqlite3_system_errno(handle());
      fail(Status::Io, name_, ": ", cause, reason != 0 ? runtime::concat(" (", std::strerror(reason), ")") : "");
    }
    case SQLITE_ERROR: fail(Status::InvalidArgument, name_, ": ", cause);
    default: fail(Status::Io, name_, ": ", cause);
  }
}

Transaction::Transaction(const Connection& connection, Kind kind) : connection_(connection) {
  connection.execute_script(kind == Kind::Write ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  if (open_) sqlite3_exec(connection_.handle(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Transaction::commit() {
  connection_.execute_script("COMMIT");
  open_ = false;
}

}  // namespace tilewright::sqlite
