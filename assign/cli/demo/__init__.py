"""What `assign demo` serves. Every experiment, user, event and verdict here is generated."""
