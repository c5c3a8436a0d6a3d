"""Making a network do less: pruning, factorization, distillation, and the search over them."""
