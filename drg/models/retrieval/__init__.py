"""Consensus retrieval. Importing this does not load torch."""
