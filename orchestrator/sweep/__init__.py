"""From a grid to finished jobs: planning, dispatching, and Ray Tune."""
