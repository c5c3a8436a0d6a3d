"""Where a file runs, and its latency and memory there. No torch."""
