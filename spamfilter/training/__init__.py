"""Training and forgetting: every change to a model, made in a transaction."""
