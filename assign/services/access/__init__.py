"""Who may use the store: accounts, sessions, API tokens and roles."""
