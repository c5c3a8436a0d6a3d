"""Plumbing that every package but the runtime shares."""
