"""Memory, parallel work, compilation and optional extras."""
