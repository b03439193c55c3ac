// Reads memory and does nothing else, to show the card's peak rate.
constexpr int kThreads = 256;
constexpr int kLoads = 8;

__global__ void read_all(int4* words) {
  const int4* own = words + size_t{blockIdx.x} * kThreads * kLoads + threadIdx.x;
  int seen = 0;
#pragma unroll
  for (int i = 0; i < kLoads; ++i) {
    const int4 word = __ldg(own + i * kThreads);
    seen ^= word.x ^ word.y ^ word.z ^ word.w;
  }
  // The store keeps the loads alive.
  if (seen == 0x12345678) words->x = 0;
}

// `bytes` is a multiple of 32 KiB.
extern "C" int launch_read(int4* words, size_t bytes, cudaStream_t stream) {
  read_all<<<bytes / (sizeof(int4) * kThreads * kLoads), kThreads, 0, stream>>>(words);
  return cudaGetLastError();
}
