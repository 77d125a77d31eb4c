"""What a session sends to a model, and how it gets the reply. The providers' libraries are in `model_process`."""
