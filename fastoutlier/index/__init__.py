"""How neighbours are found: one file an index, one protocol, and one choice among them."""
