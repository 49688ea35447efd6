"""What every page relies on: routing, security, cookies and the current request."""
