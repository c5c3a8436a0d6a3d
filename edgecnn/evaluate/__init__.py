"""Accuracy, the drop and its interval, and the budget that judges them. No torch."""
