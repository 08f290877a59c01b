"""Survival estimators, all on one base class."""
