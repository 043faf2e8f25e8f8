"""What a distance is, and the distinct points that it is taken between."""
