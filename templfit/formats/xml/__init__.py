"""HistFactory XML with ROOT files."""
