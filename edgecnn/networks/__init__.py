"""From a MODEL argument to a source and its card; checkpoints; tracing."""
