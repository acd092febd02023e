"""What the rules in record_rules.pxi can tell about a value, whether JSON's or Python's."""

cdef enum NodeKind:
    NULL_NODE, BOOLEAN_NODE, NUMBER_NODE, TEXT_NODE, LIST_NODE, OBJECT_NODE
    FOREIGN_NODE  # A Python value that must be converted first, such as an array.
