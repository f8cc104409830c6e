"""The two ways to pass on privileged columns: a transfer, and a teacher."""
