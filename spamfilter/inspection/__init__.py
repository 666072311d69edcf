"""Read-only queries of a model."""
