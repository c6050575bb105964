"""One kind of job to a module. `base` says what a job is."""
