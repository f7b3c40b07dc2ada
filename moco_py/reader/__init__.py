"""Files to GraphDefs, tensors to arrays, and the side files that describe a model."""
