"""JSON Schema: checking values against it, coercing them towards it, and walking it."""
