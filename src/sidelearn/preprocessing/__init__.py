"""Raw tables as numbers: `TableEncoder`, and its reader of each kind of column."""
