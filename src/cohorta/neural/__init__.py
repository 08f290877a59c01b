"""Networks and the one training loop (JAX). They see arrays, never tables."""
