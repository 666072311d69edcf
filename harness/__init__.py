"""Corpora, real servers and polling, for both the tests and the benchmarks."""
