"""Accuracy, agreement, latency and memory. No torch."""
