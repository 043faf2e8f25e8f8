"""HTML pages that open offline: their frame, and the templates."""
