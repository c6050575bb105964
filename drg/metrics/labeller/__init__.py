"""The 14 chest X-ray labels of a report, by rules. This is not CheXbert."""
