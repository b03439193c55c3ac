#include "tuner/worker/channel.h"

#include <sys/socket.h>

#include <cerrno>

namespace tilewright::tuner {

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
