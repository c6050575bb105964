"""The built-in data formats. Importing one registers it."""

from drg.data.formats import gaiic, iu_xray, mimic, openi, parallel, r2gen, synthetic, table

__all__ = ["gaiic", "iu_xray", "mimic", "openi", "parallel", "r2gen", "synthetic", "table"]
