// SQLite with ownership and exceptions. Failures are runtime::Error, and name the file, the cause and the cure.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace tilewright::sqlite {

// Binds bytes, where a plain string binds text.
struct Blob {
  std::string_view bytes;
};

class Connection;

// It must not outlive its connection.
class Statement {
 public:
  Statement(const Connection& connection, std::string_view sql);

  // Restarts the statement with new values for ?1, ?2 and so on. The values are copied.
  template <typename... Values>
  Statement& bind(const Values&... values) {
    reset();
    [[maybe_unused]] int index = 0;
    (bind_at(++index, values), ...);
    return *this;
  }

  // Moves to the next row; false after the last.
  bool step();
  void reset();

  // Columns count from 0. NULL reads as 0 or as empty.
  bool is_null(int column) const;
  int64_t integer(int column) const;
  double real(int column) const;
  std::string text(int column) const;  // Of a blob too.

  sqlite3_stmt* handle() const { return statement_.get(); }

  // One value, counting from 1.
  void bind_at(int index, std::nullopt_t);
  void bind_at(int index, double value);
  void bind_at(int index, std::string_view text);
  void bind_at(int index, Blob blob);

  template <std::integral T>
  void bind_at(int index, T value) {
    bind_integer(index, static_cast<int64_t>(value));
  }

  template <typename T>
  void bind_at(int index, const std::optional<T>& value) {
    value ? bind_at(index, *value) : bind_at(index, std::nullopt);
  }

 private:
  void bind_integer(int index, int64_t value);

  const Connection* connection_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

// For one thread at a time. It waits up to a minute for another process's lock.
class Connection {
 public:
  enum class Access { ReadOnly, ReadWrite, Create };

  // `path` is a file's name, never a URI or ":memory:". ReadOnly works in a folder that cannot be written.
  Connection(const std::string& path, Access access);
  // A read-only view of a database file's bytes, which must outlive it.
  Connection(const void* image, size_t bytes);
  Connection(const Connection&) = delete;

  // Any number of statements, without parameters.
  void execute_script(const std::string& sql) const;

  // A statement with its values bound, before its first row.
  template <typename... Values>
  Statement query(std::string_view sql, const Values&... values) const {
    Statement statement(*this, sql);
    statement.bind(values...);
    return statement;
  }

  // Runs one statement to its end.
  template <typename... Values>
  void execute(std::string_view sql, const Values&... values) const {
    Statement statement = query(sql, values...);
    while (statement.step()) {
    }
  }

  // The first column of the first row, unless there is no row or it is NULL.
  template <typename... Values>
  std::optional<int64_t> query_integer(std::string_view sql, const Values&... values) const {
    Statement statement = query(sql, values...);
    return statement.step() && !statement.is_null(0) ? std::optional(statement.integer(0)) : std::nullopt;
  }

  int64_t last_insert_id() const;
  int64_t changed_rows() const;

  const std::string& name() const { return name_; }
  const std::string& uri() const { return uri_; }  // With which ATTACH reads what this reads.
  sqlite3* handle() const { return connection_.get(); }

  // Throws unless `code` is SQLITE_OK.
  void check(int code) const;

  // Where a reader may not make the side files of write-ahead mode, it reads the file without locks and sees no later
  // writer. If one has come since, this opens the file anew and returns true: what was just read may be torn.
  bool reopen_if_changed();

 private:
  struct FileState {
    uint64_t inode;
    int64_t bytes;
    int64_t changed_at;

    bool operator==(const FileState&) const = default;
  };

  static std::optional<FileState> state_of(const std::string& path);
  void open(const std::string& uri, int flags);
  void open_for_reading(const std::string& path);

  std::string name_;
  std::string uri_;
  std::optional<FileState> unlocked_file_;  // As it was when it was opened without locks.
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

// Rolls back unless committed.
class Transaction {
 public:
  // Write takes the write lock at once, so that two writers cannot deadlock.
  enum class Kind { Read, Write };

  explicit Transaction(const Connection& connection, Kind kind = Kind::Write);
  Transaction(const Transaction&) = delete;
  ~Transaction();

  void commit();

 private:
  const Connection& connection_;
  bool open_ = true;
};

}  // namespace tilewright::sqlite
