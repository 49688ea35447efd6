"""Reviews of draws. A writer first calls `reviews.lock`, which puts a draw's writers in line."""
