"""Hospitals learn together, and no real row leaves one."""
