"""Judging models on rows that they did not train on."""
