"""From a MODEL argument to a PyTorch module and its card; checkpoints."""
