"""CMS Combine text datacards."""
