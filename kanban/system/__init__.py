"""Files, locks and processes, as the layers above need them."""
