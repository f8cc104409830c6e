"""The kinds of outcome, each with its reading, coding, loss and metrics."""
