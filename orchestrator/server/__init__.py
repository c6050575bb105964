"""The queue: submitting sweeps, the server that runs them, and following them."""
