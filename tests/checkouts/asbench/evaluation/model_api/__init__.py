raise ImportError("Like the real package, this one cannot be imported without torch.")
