from fastmap.kernels.listings import Texts

class Numbering:
    names: list[str]
    def __init__(self, ids: Texts) -> None: ...
