"""Synthetic tables: VAE-BGM, rules, methods for scarce data, and differential privacy."""
