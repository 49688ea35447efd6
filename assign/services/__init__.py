"""Use cases shared by the API, the admin UI and the command line."""
