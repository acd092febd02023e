"""Look-alikes of other evaluators, under their own names and spelling.

Clients subclass these classes and add private names freely. So each private member that the
original lacks starts with `_fm_`, and one with a plain name, such as `_prepare`, is the original's.
"""
