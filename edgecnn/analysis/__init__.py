"""Looking inside a model: its intermediate values, and where two models part."""
