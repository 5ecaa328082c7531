"""Messages, bags, folders and model files, as the library's values and back."""
