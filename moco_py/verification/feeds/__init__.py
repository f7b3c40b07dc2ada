"""What a model asks of its inputs: their sizes, their values, and the branches they take."""
