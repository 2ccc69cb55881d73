"""The YAML tables of HEPData."""
