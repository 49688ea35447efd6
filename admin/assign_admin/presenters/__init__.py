"""From records and figures to the words and shapes that pages show."""
