"""This package reads medical text: its words, what it denies, and the answer that it gives.

The metrics are built on this package, and it imports none of them.
"""
