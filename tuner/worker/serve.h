// The worker's side: `tilewright-measure --serve DEVICE`.
#pragma once

namespace tilewright::tuner {

// Answers requests on the socket that is its standard input, and ends the process as soon as that closes.
[[noreturn]] void serve(int device);

}  // namespace tilewright::tuner
