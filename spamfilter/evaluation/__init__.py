"""Evaluation: protocols, metrics, and the interfaces to scikit-learn."""
