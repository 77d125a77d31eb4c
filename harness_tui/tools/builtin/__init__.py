"""One file for each tool that the model can call."""
