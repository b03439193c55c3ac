#include "tuner/worker/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <thread>

namespace tilewright::tuner {

void Channel::when_closed(std::function<void()> action) const {
  std::thread([socket = socket_, action = std::move(action)] {
    pollfd watched{socket, POLLRDHUP, 0};
    while (poll(&watched, 1, -1) < 0) {
      if (errno != EINTR) return;
    }
    action();
  }).detach();
}

void Channel::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent <= 0) throw Closed();
    bytes.remove_prefix(sent);
  }
}

void Channel::read_all(void* data, size_t count) const {
  for (size_t done = 0; done < count;) {
    const ssize_t received = ::recv(socket_, static_cast<char*>(data) + done, count - done, 0);
    if (received < 0 && errno == EINTR) continue;
    if (received <= 0) throw Closed();
    done += received;
  }
}

}  // namespace tilewright::tuner
