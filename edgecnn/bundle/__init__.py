"""Filling an app from deploy/ with a model file. No torch."""
