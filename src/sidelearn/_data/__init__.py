"""What users pass: tables, labels, weights and groups, read and checked into `Rows`."""
