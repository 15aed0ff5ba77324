"""The built-in analyses: usage, alias, escape, effects, activity, ranges and dominance, and their relations."""

__all__: list[str] = []
