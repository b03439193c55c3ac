"""What the benchmark programs share: calling libtilewright, timing, tuning and printing."""
