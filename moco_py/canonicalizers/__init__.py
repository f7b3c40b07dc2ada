"""One module for each family of TF ops, and one small function for each op. See `table`."""
