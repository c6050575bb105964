"""The jobs of a sweep, and the Ray workers that run them."""
