"""Candidate selection: which K policies `learn` evaluates on the held-out rows."""
