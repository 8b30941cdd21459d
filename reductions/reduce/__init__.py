"""The reductions, one a file. None names another, nor an oracle."""
