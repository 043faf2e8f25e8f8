"""AutoDetector's passes over the rows."""
