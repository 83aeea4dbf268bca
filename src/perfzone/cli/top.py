"""perfzone top"""


def top() -> None:
    """x"""
