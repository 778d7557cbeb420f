"""The episode that the CPU and throughput benchmarks play, and a client for each harness."""
