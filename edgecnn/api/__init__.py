"""One function for each command, reached as `edgecnn.export`, `edgecnn.train` and so on."""
