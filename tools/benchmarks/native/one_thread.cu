// The delay line as its sequential loop, on one GPU thread.
__global__ void delay_line(float* samples, const float* delays, int n) {
  for (int i = 0; i < n; ++i) samples[i] = 0.5F * (samples[i] + samples[max(i - static_cast<int>(delays[i]), 0)]);
}

extern "C" int launch_delay_line(float* samples, const float* delays, int n, cudaStream_t stream) {
  delay_line<<<1, 1, 0, stream>>>(samples, delays, n);
  return cudaGetLastError();
}
