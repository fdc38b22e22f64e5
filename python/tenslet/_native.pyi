# The extension is private, and the annotated functions of the package are its only callers.
from typing import Any

def __getattr__(name: str) -> Any: ...
