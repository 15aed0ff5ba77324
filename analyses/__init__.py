"""The built-in analyses, one to a module or package, and the relations that offer their answers to Datalog."""

__all__: list[str] = []
