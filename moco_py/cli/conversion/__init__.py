"""The steps from a command line to written files, which `convert` and `golden` share."""
