from .text_tower import TextTower

__all__ = ["TextTower"]
