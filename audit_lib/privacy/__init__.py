"""Hide small counts. `protect.py` is the one pass, and the other modules choose the rows or round them."""
