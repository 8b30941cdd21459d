"""Built-in models, for benchmarks and for trying things out."""
