"""What a model learned, as numbers and tables."""
