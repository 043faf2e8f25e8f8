"""AutoDetector's recipe, over the cells that `tables.encoding` describes."""
