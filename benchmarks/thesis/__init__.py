"""The thesis's experiments, with its presets and our defaults beside its published figures."""
