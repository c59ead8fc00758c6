"""What a counter or a cause means: `answers` gathers it from the catalogue and the causes, and `text` lays it out."""
