"""Mean average precision in plain Python, written to be read as the definition.

It is slow, checks nothing, and shares no code with the rest of fastmap, so agreement between the
two is evidence about both. Each function takes a parsed COCO ground truth and a list of results.
"""

from fastmap.reference.classic_rules import mean_ap, textbook, textbook_mmap, voc, voc07
from fastmap.reference.coco_rules import CocoCurves, coco

__all__ = ["CocoCurves", "coco", "mean_ap", "textbook", "textbook_mmap", "voc", "voc07"]
