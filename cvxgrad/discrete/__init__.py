"""Discrete models: exact tests of MTP2, Ising models and MTP2 tables."""
