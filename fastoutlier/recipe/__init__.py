"""AutoDetector's recipe, over cells: numbers, category codes and NaN for a gap."""
