"""The client that product services embed."""
