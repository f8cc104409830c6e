"""Support vector machines tuned along a warm-started path."""
