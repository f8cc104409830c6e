"""From the tables that users hold to numbers."""
