"""The ops of XLA that jax2tf and tf2xla put into TensorFlow graphs."""
