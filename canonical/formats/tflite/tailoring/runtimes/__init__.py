"""One module for each runtime that runs only some TFLite files. Each defines `RUNTIME`."""
