"""Searching a grid's settings on validation, before its finalists are run as any other cells."""
