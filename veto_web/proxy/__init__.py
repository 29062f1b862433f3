"""/v1: a request goes to the model, and each call in its answer through a gate."""
