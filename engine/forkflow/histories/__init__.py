"""Exports workflows' histories to a file, and checks code against them with no database."""
