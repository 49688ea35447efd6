"""The pages. Each module here has `page = Pages()`, and is found without being listed."""
