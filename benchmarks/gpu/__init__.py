"""`scripts/gpu-check`: all that only a GPU can show, in parts that each fit a short loan of one."""
