"""Making a network do less arithmetic: pruning, factorization and smaller inputs."""
