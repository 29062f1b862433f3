"""One module or package per benchmark. It sets `PLUGIN` to its adapter class."""
