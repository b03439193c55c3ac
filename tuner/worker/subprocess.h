// A child process whose standard input is a channel to this one.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "tuner/worker/channel.h"

namespace tilewright::tuner {

// The path of the program `name` in this program's folder.
std::string sibling_program(const std::string& name);

// In the child: its time limits can end it, and it leaves no core file, since crashes are routine there.
void become_expendable();

class Subprocess {
 public:
  struct Ending {
    int status = 0;  // As `waitpid` gives it.

    int signal() const;  // 0 where it exited.
    // By someone else: a batch system, or the kernel when memory ran out.
    bool was_killed() const;
    std::string text() const;
  };

  // In a process group of its own, it does not hear the terminal's Ctrl-C.
  explicit Subprocess(std::vector<std::string> command);
  Subprocess(const Subprocess&) = delete;
  ~Subprocess() { wait(); }

  Channel channel() const { return Channel(socket_); }

  // Ends it and its children at once. Any thread may call this, until `wait` is called.
  void kill() const;

  // Closes the channel, which tells it to end, and waits until it has.
  Ending wait();

 private:
  pid_t id_ = 0;
  int socket_ = -1;
};

}  // namespace tilewright::tuner
