"""The models behind the `classifier` judge: served, or local ONNX."""
