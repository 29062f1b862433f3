"""The parts of the `intent` judge: reading results, describing a call, the model and its training."""
