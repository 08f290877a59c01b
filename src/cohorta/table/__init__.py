"""Files in and out, column kinds, encoding and outcomes: the only place that interprets users' values."""
