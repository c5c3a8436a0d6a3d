"""Plumbing that every layer above the runtime shares."""
