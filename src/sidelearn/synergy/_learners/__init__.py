"""The learners that only Synergy uses."""
