"""Reading logs and tables, and the jobs that run over them."""
