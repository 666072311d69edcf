"""The data types of a model, and the interface to its storage."""
