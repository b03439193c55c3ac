// Messages over a socket, between two programs of one build.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>

namespace tilewright::tuner {

class Channel {
 public:
  // The other end has gone.
  struct Closed : std::runtime_error {
    Closed() : std::runtime_error("the channel is closed") {}
  };

  explicit Channel(int socket) : socket_(socket) {}

  template <class Message>
  static std::string encode(Message message) {
    std::string bytes;
    walk(message, [&](void* data, size_t count) { bytes.append(static_cast<char*>(data), count); });
    return bytes;
  }

  template <class Message>
  void send(Message message) const {
    write_all(encode(std::move(message)));
  }

  template <class Message>
  Message receive() const {
    Message message;
    walk(message, [&](void* data, size_t count) { read_all(data, count); });
    return message;
  }

  // Calls `action` on a thread of its own once the other end has gone, whatever this one is doing then.
  void when_closed(std::function<void()> action) const;

 private:
  // Passes the bytes of `value` to `transfer`, which reads them or writes them.
  template <class Value, class Transfer>
  static void walk(Value& value, const Transfer& transfer) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      transfer(&value, sizeof(value));
    } else if constexpr (requires { value.resize(0); }) {
      auto count = static_cast<uint32_t>(value.size());
      walk(count, transfer);
      value.resize(count);
      if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
        if (count > 0) transfer(value.data(), count * sizeof(value[0]));
      } else {
        for (auto& element : value) walk(element, transfer);
      }
    } else {
      std::apply([&](auto&... field) { (walk(field, transfer), ...); }, fields(value));
    }
  }

  void write_all(std::string_view bytes) const;
  void read_all(void* data, size_t count) const;

  int socket_;
};

}  // namespace tilewright::tuner
