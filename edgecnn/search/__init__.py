"""The one pipeline from a source to a checked file: recipes, building and choosing."""
