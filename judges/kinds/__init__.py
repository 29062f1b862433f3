"""One module per kind of judge. Its name is the `kind`, and it sets `PLUGIN` to the class."""
