"""The one training loop, which learns from labels or from a teacher."""
