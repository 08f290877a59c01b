"""Risk sets and the estimators and tests built on them (NumPy, float64)."""
