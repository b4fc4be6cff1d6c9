"""Which K policies `learn` puts to the held-out test."""
