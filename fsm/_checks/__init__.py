"""What the built-in checks look for. Each function returns what is wrong, or empty text."""
